-- Accepting requests that are no duplicates, and facts.

local LINKS_ONLY = '\0'

-- As in depths.py, `seen` has a second key for each level at which a request was accepted.
local function level_key(key, level)
  return string.sub(key, 1, 12) .. struct.pack('>i4', bit.bxor(struct.unpack('>i4', key, 13), level + 1))
end

local function is_nearer(key, level, is_added)
  if level >= crawl.deepest then return false end
  local keys = {}
  for before = 0, crawl.deepest do keys[before + 1] = level_key(key, before) end
  for i, is_seen in ipairs(call_for('SMISMEMBER', 'seen', keys)) do
    if is_seen == 1 or is_added[keys[i]] then return level < i - 1 end
  end
  return false
end

-- Entries come as columns. `marked` has, by index, what is special about the few that are not plain links.
local function accept(entries)
  local keys, names, lanes, jobs, marked = unpack(entries)
  local seen = call_for('SMISMEMBER', 'seen', keys)
  local accepted, added, is_added = 0, {}, {}
  for i = 1, #keys do
    local key, job, marks = keys[i], jobs[i], marked[i]
    local is_new = seen[i] == 0 and not is_added[key]
    if crawl.by_level then
      local level = level_of(lanes[i])
      local is_back = not (is_new or (marks and marks.once)) and is_nearer(key, level, is_added)
      if is_back or (is_new and level > 0) then
        local at_level = level_key(key, level)
        added[#added + 1], is_added[at_level], crawl.deepest = at_level, true, math.max(crawl.deepest, level)
      end
      if is_back then is_new, job = true, LINKS_ONLY .. job end
    end
    if marks and marks.every then
      local round = {host = names[i], lane = lanes[i], job = job, every = marks.every}
      is_new = begin_recurring(key, round, marks.seed)
    elseif marks and marks.revisit then
      is_new = not marks.key or begin_revisit(marks.key, marks.in_program, marks.in_flight)
    end
    if is_new then
      accepted, added[#added + 1], is_added[key] = accepted + 1, key, true
      queue(names[i], lanes[i], job, marks and marks.delay)
    end
  end
  call_for('SADD', 'seen', added)
  crawl.known = crawl.known or accepted > 0
  return accepted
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
