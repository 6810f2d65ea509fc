-- Failures, by id. `failure_order` lists each twice: among all, and among those of its cause.

local function list_of(cause)
  return cause and string.sub(redis.sha1hex(cause), 1, 16) or '*'
end

local function forget_failure(id)
  local failure = id and read('failures', id)
  if not failure then return false end
  call('HDEL', P .. 'failures', id)
  call('ZREM', P .. 'failure_order', list_of() .. id, list_of(failure.cause) .. id)
  if call('HINCRBY', P .. 'causes', failure.cause, -1) == 0 then call('HDEL', P .. 'causes', failure.cause) end
  if failure.key then call('HDEL', P .. 'failure_keys', failure.key) end
  return true
end

-- A request that comes again has at most one, which is that of its latest round.
local function forget_failure_of(key)
  forget_failure(call('HGET', P .. 'failure_keys', key))
end

local function keep_failure(failure, key)
  crawl.failures = crawl.failures + 1
  local id = struct.pack('>I6', crawl.failures)
  failure.at, failure.key = now, key
  write('failures', id, failure)
  call('ZADD', P .. 'failure_order', 0, list_of() .. id, 0, list_of(failure.cause) .. id)
  call('HINCRBY', P .. 'causes', failure.cause, 1)
  if key then call('HSET', P .. 'failure_keys', key, id) end
end
