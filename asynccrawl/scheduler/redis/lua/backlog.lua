-- Waiting requests. A row is its host, a zero byte, its lane (level and priority), its arrival, how many nodes have
-- died with it, and the job. So one sorted set holds each host's line in order.
-- Arrivals count up from the middle, and down from it for a job that goes to the front.

local ROW, LEVEL, MIDDLE = '>sI6I6B', 2 ^ 32, 2 ^ 47
local new_rows, growth = {}, {}

local function level_of(lane)
  return math.floor(lane / LEVEL)
end

local function count_waiting(host, level, change)
  crawl.queued = crawl.queued + change
  count(host.levels, level, change)
  if host.shelved then count(crawl.shelved, level, change) end
end

local function put_at(name, lane, arrival, deaths, job)
  local host, rows = host_named(name), #new_rows
  new_rows[rows + 1], new_rows[rows + 2] = '0', struct.pack(ROW, name, lane, arrival, deaths) .. job
  count_waiting(host, level_of(lane), 1)
  growth[name] = (growth[name] or 0) + 1
  if not host.lane or lane < host.lane or (lane == host.lane and arrival < host.arrival) then
    host.lane, host.arrival = lane, arrival
  end
end

local function put(name, lane, deaths, job, front)
  crawl.arrivals = crawl.arrivals + 1
  put_at(name, lane, front and MIDDLE - crawl.arrivals or MIDDLE + crawl.arrivals, deaths, job)
end

local function sleep(member, due)
  crawl.asleep = crawl.asleep + call('ZADD', P .. 'sleeping', due, member)
  due_by(due)
end

local function put_later(name, lane, deaths, job, wait)
  crawl.arrivals = crawl.arrivals + 1
  sleep('w' .. struct.pack(ROW, name, lane, crawl.arrivals, deaths) .. job, now + wait)
end

-- Begin a request, or a round of one.
local function queue(name, lane, job, delay)
  if not crawl.by_level then lane = lane % LEVEL end
  count(crawl.levels, level_of(lane), 1)
  if delay then put_later(name, lane, 0, job, delay) else put(name, lane, 0, job) end
end

local function write_rows()
  call_for('ZADD', 'backlog', new_rows)
  new_rows = {}
end

flushes[#flushes + 1] = function()
  write_rows()
  for name, change in pairs(growth) do
    if change ~= 0 and call('ZINCRBY', P .. 'sizes', change, name) == '0' then call('ZREM', P .. 'sizes', name) end
  end
end
