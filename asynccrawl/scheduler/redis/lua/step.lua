-- A node's whole step in one round trip: commit what it has done, and lease what it asks for.

local function wake()
  wake_sleepers()
  wake_hosts()
  crawl.due = tonumber(call('ZRANGE', P .. 'sleeping', 0, 0, 'WITHSCORES')[2])
  -- The timers that have just rung are still there.
  local rung = call('ZCOUNT', P .. 'timers', '-inf', now)
  local timer = call('ZRANGE', P .. 'timers', math.min(rung, 2000), math.min(rung, 2000), 'WITHSCORES')[2]
  if timer then due_by(tonumber(timer)) end
end

local function others_drain(node)
  return any(all_nodes(), function(other) return other.name ~= node.name and other.stopped and other.leased > 0 end)
end

-- A CSV, JSON or Parquet file is whole only once it is closed, so each output needs a holder that has lived to the end.
local function outputs_will_close(node)
  for _, output in ipairs(crawl.outputs) do
    local cursor = crawl.cursors[output]
    local holder = cursor.holder and cursor.holder ~= node.name and read('nodes', cursor.holder)
    if cursor.left_open or (holder and holder.heard <= node.done_at) then return false end
  end
  return true
end

local function grant(node, demand, has_all_facts, reply)
  if crawl.due and crawl.due <= now then wake() end
  flag(node, 'seeding', demand.seeding)
  flag(node, 'rooting', demand.rooting)
  flag(node, 'sowing', demand.sowing)
  -- A node that is stopped or killed with seeds unread leaves workers waiting for the next.
  if node.role ~= 'worker' and (demand.seeding or not demand.stopping) then crawl.unfed = demand.seeding end
  reply.order, node.order = node.order, nil
  if not reply.order then node.paused = demand.paused end

  reply.turns = grant_turns(node, demand.turns, demand.slots, demand.first_id)
  local max_pages = math.min(node.max_pages or math.huge, crawl.max_pages or math.huge)
  local room = math.min(demand.count, demand.slots - #reply.turns, max_pages - crawl.processed - crawl.leased)
  local is_held = node.paused or node.stopped or (node.alone and node.leased > 0) or not has_all_facts
  reply.full = is_full(demand.journal_items, demand.journal_bytes)
  if is_held or reply.full or node.awaits_since or crawl.sowing > 0 then room = 0 end
  if room > 0 then
    local deepest = not crawl.by_level and math.huge or crawl.rooting > 0 and 0 or shallowest_level()
    reply.rows, reply.gated = lease(node, room, deepest, demand.first_id + #reply.turns, demand.alone_after)
  end
  flag(node, 'hungry', room > 0 and #reply.rows < room)
  node.asked = now

  reply.pending, reply.shelved = crawl.queued + crawl.asleep + crawl.leased, total(crawl.shelved)
  -- A worker that finds the crawl over gives a master that was started with it the time to begin another run.
  if not crawl.ended or (node.early_until or 0) <= now then
    reply.idle = reply.pending == reply.shelved and is_written() and crawl.seeding == 0 and not crawl.unfed
    reply.spent = crawl.processed >= max_pages and (node.role == 'worker' or is_written())
    node.done_at = (reply.idle or reply.spent) and (node.done_at or now) or nil
    if node.done_at and node.leading and not outputs_will_close(node) then reply.idle, reply.spent = false, false end
  end
  reply.draining = node.stopped and node.leading and others_drain(node)
  reply.totals = node.role == 'master' and crawl.totals or nil
  reply.led, reply.nodes, reply.awaits = crawl.leading > 0, crawl.nodes, node.awaits_since
  reply.due_in = crawl.due and crawl.due - now
end

local function main()
  local node = read('nodes', ask.caller)
  if not node then return {refused = 'expired'} end
  local function is_awaited(other) return other.leading and other.heard >= node.awaits_since end
  if node.awaits_since and any(all_nodes(), is_awaited) then node.awaits_since = nil end
  for rule in pairs(not (node.leading or node.awaits_since) and crawl.rules or {}) do
    if not node.rules[rule] then return {refused = 'rules', detail = rule} end
  end
  hear(node)
  if now >= crawl.sweep_at then
    if is_damaged() then return {refused = 'lost'} end
    sweep(node.name)
  end
  crawl.steps = crawl.steps + 1
  local reply = {steps = crawl.steps, crawl = crawl.id}
  if ask.paces then apply_paces(node, ask.paces) end
  if ask.outcomes then reply.repeats = settle(node, ask.outcomes) end
  if ask.entries then reply.accepted = accept(ask.entries) end
  local known = ask.crawl == crawl.id and ask.known_facts or 0
  if ask.demand and not node.awaits_since then reply.facts, known = facts_after(known) end
  local has_all_facts = known == crawl.facts
  if ask.facts then keep_facts(ask.facts) end
  reply.known_facts = has_all_facts and crawl.facts or known
  if ask.demand then grant(node, ask.demand, has_all_facts, reply) end
  reply.start, reply.stop = crawl.start, crawl.stop
  write('nodes', node.name, node)
  return reply
end
