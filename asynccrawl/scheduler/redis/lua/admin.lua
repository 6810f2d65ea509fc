-- What `CrawlState` asks.

local actions = {}

local function living_nodes()
  local living = {}
  for _, node in ipairs(all_nodes()) do
    if is_alive(node) then living[#living + 1] = node end
  end
  return living
end

function actions.exists()
  return {}
end

function actions.nodes()
  return {nodes = living_nodes(), now = now}
end

function actions.summary()
  local days, earlier = {}, call('HGETALL', P .. 'days')
  for i = 1, #earlier, 2 do days[i / 2 + 0.5] = {tonumber(earlier[i]), unpack_value(earlier[i + 1])} end
  if crawl.day then days[#days + 1] = {crawl.day, crawl.today} end
  return {
    nodes = living_nodes(), days = days, recurring = crawl.recurring, failures = call('HLEN', P .. 'failures'),
    pending = crawl.queued + crawl.asleep + crawl.leased, unwritten = crawl.stop - crawl.start,
    hosts = ask.hosts > 0 and call('ZREVRANGE', P .. 'sizes', 0, ask.hosts - 1, 'WITHSCORES') or {},
  }
end

function actions.order()
  local nodes = living_nodes()
  for _, node in ipairs(nodes) do
    if not node.stopped then
      node.order, node.paused, node.stopped = ask.order, ask.order == 'pause', ask.order == 'stop'
      write('nodes', node.name, node)
    end
  end
  crawl.paused = #nodes > 0 and ask.order == 'pause'
  return {}
end

function actions.failures()
  local list, found = list_of(ask.cause), {}
  local from, to = '(' .. list .. struct.pack('>I6', ask.after), '(' .. list .. '\255'
  for i, member in ipairs(call('ZRANGEBYLEX', P .. 'failure_order', from, to, 'LIMIT', 0, ask.limit)) do
    local id = string.sub(member, -6)
    found[i] = read('failures', id)
    found[i].id = struct.unpack('>I6', id)
  end
  return {failures = found, last = crawl.failures}
end

function actions.causes()
  return {causes = call('HGETALL', P .. 'causes')}
end

function actions.retry()
  local retried = 0
  for _, failure in ipairs(ask.failures) do
    local id, name, lane, job, key, recurs = unpack(failure)
    if forget_failure(struct.pack('>I6', id)) then
      retried = retried + 1
      local is_due = not key
      if recurs then is_due = end_rest(key, read('recurring', key)) elseif key then is_due = begin_revisit(key) end
      if is_due then queue(name, lane, job) end
    end
  end
  return {retried = retried}
end

function actions.add_facts()
  keep_facts(ask.facts)
  return {}
end

function actions.add()
  return {added = accept(ask.entries)}
end

function actions.remove_recurring()
  local before = crawl.recurring
  for _, key in ipairs(ask.keys) do
    local round = read('recurring', key)
    if round and not round.removed then
      crawl.recurring, round.removed = crawl.recurring - 1, true
      if end_rest(key, round) then call('HDEL', P .. 'recurring', key) else write('recurring', key, round) end
    end
  end
  return {removed = before - crawl.recurring}
end

function actions.scan()
  return {found = call(ask.command, P .. ask.key, ask.cursor, 'COUNT', 2000)}
end

function actions.journal()
  return {entries = call('XRANGE', P .. 'journal', '(' .. ask.after, '+', 'COUNT', 100), start = crawl.start}
end

function actions.remember()
  call_for('SADD', ask.key, ask.members)
  return {}
end

-- A set is rebuilt beside the old one, and replaces it only if no node has run in between.
function actions.rebuild()
  if #sweep() > 0 or (ask.steps_before or crawl.steps) ~= crawl.steps then return {refused = 'rebuilding'} end
  if ask.key then
    call('UNLINK', P .. ask.key)
    if ask.key == 'seen' then call('UNLINK', P .. 'claims') end
    if call('EXISTS', P .. 'rebuilt') == 1 then call('RENAME', P .. 'rebuilt', P .. ask.key) end
  end
  call('UNLINK', P .. 'rebuilt')
  return {steps = crawl.steps}
end

local function main()
  return actions[ask.action]()
end
