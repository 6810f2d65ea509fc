-- What a node has done since its last step: paces, and the outcomes of its leases.

local function apply_paces(node, paces)
  for name, pace in pairs(paces) do
    local host = host_named(name)
    if pace.limit then host.limit, host.spaced = pace.limit, pace.spaced end
    free_slots(node, name, host, pace.freed)
    for _, id in ipairs(pace.gates) do
      if host.gate == id and host.gater == node.name then host.gate, host.gater = nil, nil end
    end
    if pace.wait > 0 then
      host.ready_at = math.max(host.ready_at or 0, now + pace.wait)
      due_by(host.ready_at)
      if pace.shelve then shelve(host, true) end
    end
  end
end

-- Returns how many are repeats. `lines` is empty if the node keeps none.
local function append_unique(keys, lines)
  local kept, repeats = {}, 0
  for i, key in ipairs(keys) do
    if key and call('SADD', P .. 'item_keys', key) == 0 then repeats = repeats + 1 else kept[#kept + 1] = lines[i] end
  end
  append(pack(kept), #kept)
  return repeats
end

local function tally(node, counts)
  local day = math.floor(now / 86400)
  if crawl.day ~= day then
    if crawl.day then write('days', crawl.day, crawl.today) end
    crawl.day, crawl.today = day, read('days', day) or {0, 0, 0, 0}
  end
  for _, sums in ipairs({crawl.today, crawl.totals, node.counts}) do
    for i = 1, 4 do sums[i] = sums[i] + counts[i] end
  end
  crawl.processed = crawl.processed + counts[1]
end

-- Returns how many items are repeats.
local function settle(node, outcomes)
  local ids = outcomes.ids
  call_for('HDEL', 'leases:' .. node.name, ids)
  node.leased, crawl.leased = node.leased - #ids, crawl.leased - #ids
  for name, settled in pairs(outcomes.hosts) do growth[name] = (growth[name] or 0) - settled end
  for level, finished in pairs(outcomes.levels) do count(crawl.levels, level, -finished) end
  for _, again in ipairs(outcomes.again) do
    local name, lane, deaths, job, wait = unpack(again)
    if wait > 0 then put_later(name, lane, deaths, job, wait) else put(name, lane, deaths, job, true) end
  end
  for _, ended in ipairs(outcomes.ended) do
    local key, recurs, failure = unpack(ended)
    if key then
      forget_failure_of(key)
      end_round(key, recurs)
    end
    if failure then keep_failure(failure, key) end
  end
  local repeats = 0
  if outcomes.item_keys then
    repeats = append_unique(outcomes.item_keys, outcomes.lines)
  else
    append(outcomes.lines, outcomes.line_count)
  end
  outcomes.counts[2] = outcomes.counts[2] - repeats
  tally(node, outcomes.counts)
  return repeats
end
