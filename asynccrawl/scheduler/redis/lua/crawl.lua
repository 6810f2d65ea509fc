-- What every script starts with: its question, Redis's clock, and the crawl's single values.

local FORMAT = '1'
local call, pack, unpack_value = redis.call, cmsgpack.pack, cmsgpack.unpack
local P = KEYS[1]
local ask = unpack_value(ARGV[1])
local clock = call('TIME')
local now = clock[1] + clock[2] / 1e6

local stored = call('HMGET', P .. 'crawl', 'format', 'header')
local crawl = stored[1] == FORMAT and stored[2] and unpack_value(stored[2])

local function new_crawl(id)
  return {
    id = id, known = false, steps = 0, heard = now, sweep_at = 0, arrivals = 0, facts = 0, failures = 0, deepest = 0,
    queued = 0, asleep = 0, leased = 0, processed = 0, recurring = 0, levels = {}, shelved = {}, totals = {0, 0, 0, 0},
    nodes = 0, leading = 0, seeding = 0, rooting = 0, sowing = 0, hungry = 0,
    unfed = true, -- nobody has read the seeds to their end yet
    start = 0, stop = 0, start_bytes = 0, stop_bytes = 0, unowed = 0, cursors = {},
  }
end

-- Lua can pass on only some thousands of arguments at once.
local function call_for(command, key, values)
  local count, replies = #values, {}
  if count > 0 and count <= 4000 then return call(command, P .. key, unpack(values)) end
  for first = 1, count, 4000 do
    local reply = call(command, P .. key, unpack(values, first, math.min(first + 3999, count)))
    if type(reply) == 'table' then
      for i = 1, #reply do replies[first + i - 1] = reply[i] end
    end
  end
  return replies
end

local function read(key, field)
  local packed = call('HGET', P .. key, field)
  return packed and unpack_value(packed)
end

local function write(key, field, value)
  call('HSET', P .. key, field, pack(value))
end

-- Counts by name, without the zeros.
local function count(counts, name, change)
  local sum = (counts[name] or 0) + change
  counts[name] = sum ~= 0 and sum or nil
end

local function total(counts)
  local sum = 0
  for _, some in pairs(counts) do sum = sum + some end
  return sum
end

local function due_by(time)
  if not crawl.due or time < crawl.due then crawl.due = time end
end

-- The parts gather their writes, and leave here what makes them. These run last to first.
local flushes = {}
