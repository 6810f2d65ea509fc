-- Accepting requests that are no duplicates, and facts.

-- Entries come as columns. `marked` has, by index, what is special about the few that are not plain links.
local function accept(entries)
  local keys, names, lanes, jobs, marked = unpack(entries)
  local seen = call_for('SMISMEMBER', 'seen', keys)
  local added, is_added = {}, {}
  for i = 1, #keys do
    local key, marks = keys[i], marked[i]
    local is_new = seen[i] == 0 and not is_added[key]
    if marks and marks.every then
      local round = {host = names[i], lane = lanes[i], job = jobs[i], every = marks.every}
      is_new = begin_recurring(key, round, marks.seed)
    elseif marks and marks.revisit then
      is_new = not marks.key or begin_revisit(marks.key, marks.in_program, marks.in_flight)
    end
    if is_new then
      added[#added + 1], is_added[key] = key, true
      queue(names[i], lanes[i], jobs[i], marks and marks.delay)
    end
  end
  call_for('SADD', 'seen', added)
  crawl.known = crawl.known or #added > 0
  return #added
end

-- `fact_order` lets a node ask for what has changed since it last did. A fact that is forgotten stays in it.
local function keep_facts(facts)
  for name, fact in pairs(facts) do
    if call('HGET', P .. 'facts', name) ~= fact then
      if fact then call('HSET', P .. 'facts', name, fact) else call('HDEL', P .. 'facts', name) end
      crawl.facts = crawl.facts + 1
      call('ZADD', P .. 'fact_order', crawl.facts, name)
    end
  end
end

-- Some of the facts after `known`, and the number of the last of them.
local function facts_after(known)
  local news = {}
  if known >= crawl.facts then return news, known end
  local found = call('ZRANGEBYSCORE', P .. 'fact_order', known + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 2000)
  for i = 1, #found, 2 do news[#news + 1] = {found[i], call('HGET', P .. 'facts', found[i])} end
  return news, tonumber(found[#found]) or crawl.facts
end
