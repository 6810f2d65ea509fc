-- A node enters the crawl. The first one begins a run.

local KEYS_OF_A_CRAWL = {
  'backlog', 'causes', 'claims', 'days', 'fact_order', 'facts', 'failure_keys', 'failure_order', 'failures', 'hosts',
  'item_keys', 'journal', 'marks', 'nodes', 'offered', 'ready', 'recurring', 'revisits', 'seen', 'sizes', 'sleeping',
  'timers',
}

local function has_begun(node)
  return node.leading or node.leased + total(node.counts) > 0
end

local function add_node(node)
  node.leading, node.seeding, node.rooting, node.sowing, node.hungry = false, false, false, false, false
  flag(node, 'leading', node.role ~= 'worker')
  flag(node, 'seeding', node.leading)
  crawl.nodes = crawl.nodes + 1
  write('nodes', node.name, node)
end

-- `waiting` are workers that have had nothing to do yet. They stay.
local function wipe(waiting)
  for _, key in ipairs(KEYS_OF_A_CRAWL) do call('UNLINK', P .. key) end
  hosts, touched, new_rows, growth = {}, {}, {}, {}
  crawl = new_crawl(ask.create)
  crawl.began_fresh = true
  for _, node in ipairs(waiting) do add_node(node) end
end

-- Shelved hosts get a new chance. Other waits still hold.
local function begin_run()
  for _, name in ipairs(call('ZRANGE', P .. 'timers', 0, -1)) do
    local host = host_named(name)
    if host.shelved then
      shelve(host, nil)
      host.ready_at = nil
    end
    host.spaced = true
  end
  crawl.paused, crawl.began_fresh = nil, nil
end

local function main()
  local node = ask.node
  if ask.crawl and ask.crawl ~= crawl.id then return {refused = 'lost'} end
  if is_damaged() and not ask.fresh then return {refused = 'lost'} end
  local others = sweep(node.name)
  local leads = node.role ~= 'worker'
  local has_leader = crawl.leading > 0
  local is_busy = any(others, has_begun)
  local differs = leads and has_leader and table.concat(ask.outputs, '\0') ~= table.concat(crawl.outputs, '\0')

  -- Where it matters whether the others were just killed, wait until one is heard from, or all have run out.
  if #others > 0 and (differs or crawl.paused or (ask.fresh and is_busy)) then
    local function is_heard(other)
      return other.heard > (ask.since or now) and (has_begun(other) or not is_busy) and (other.leading or not differs)
    end
    if not any(others, is_heard) then return {wait_since = ask.since or now} end
    -- Every node of a program with `fresh` asks for it, and only the first means it.
    if ask.fresh and is_busy and (crawl.ended or not crawl.began_fresh) then return {refused = 'running'} end
    if differs then return {refused = 'outputs', detail = table.concat(crawl.outputs, ', ')} end
  end
  local wipes = ask.fresh and not is_busy
  if wipes and not ask.confirmed then return {confirm = true} end
  if wipes then wipe(others) elseif #others == 0 and not ask.crawl then begin_run() end

  if not ask.crawl then
    if leads and not has_leader then
      -- Workers that are still there because they have yet to see `max_pages` reached must not get a new budget.
      local is_ending = is_busy and crawl.processed >= (crawl.max_pages or math.huge)
      if crawl.ended and not is_ending then
        crawl.ended, crawl.processed = nil, 0
        call('UNLINK', P .. 'offered')
      end
      crawl.max_pages, crawl.by_level, crawl.rules = node.max_pages, ask.by_level, node.rules
      follow(ask.outputs)
    end
    crawl.by_level = crawl.by_level or ask.by_level
    crawl.unfed = crawl.unfed or leads
    -- What is there may be a crawl that its master is about to forget, or the word of a dead one that items are not kept.
    node.awaits_since = (ask.awaits_master or not (leads or is_kept())) and now or nil
    node.early_until = not leads and crawl.ended and now + node.lasts / 2 or nil
  end
  if leads and not has_leader then forsake_items() end
  node.heard, node.asked, node.leased, node.slots, node.counts = now, now, 0, {}, {0, 0, 0, 0}
  if crawl.paused then node.order, node.paused = 'pause', true end
  crawl.heard = now
  add_node(node)

  local held = {}
  for i, output in ipairs(ask.crawl and {} or ask.outputs) do held[i] = hold_output(output, node.name) end
  return {
    crawl = crawl.id, known = crawl.known, held = held, stop = crawl.stop, totals = crawl.totals,
    alone = not has_leader, advanced = leads and not has_leader and call('HKEYS', P .. 'marks') or {},
  }
end
