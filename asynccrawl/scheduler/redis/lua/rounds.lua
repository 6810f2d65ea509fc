-- Requests that come again: recurring ones, and seeds that are marked `revisit`.

local function rest(key, round, due)
  round.due = due
  write('recurring', key, round)
  sleep('r' .. key, due)
end

-- If a recurring request is between two rounds, take it out of its wait.
local function end_rest(key, round)
  if not (round and round.due) then return false end
  crawl.asleep = crawl.asleep - call('ZREM', P .. 'sleeping', 'r' .. key)
  round.due = nil
  write('recurring', key, round)
  return true
end

-- Whether it is new. If not, a seed's period and fields replace those that it had.
local function begin_recurring(key, round, is_seed)
  local old = read('recurring', key)
  if not old or old.removed then crawl.recurring = crawl.recurring + 1 end
  round.order = old and old.order or crawl.arrivals + 1
  if not old or old.removed or (is_seed and old.job ~= round.job) then
    if old and old.due then rest(key, round, old.due - old.every + round.every) else write('recurring', key, round) end
  end
  return not old
end

-- A seed in the program comes from every node and with every restart, and is still one seed until a run has ended.
local function begin_revisit(key, in_program, in_flight)
  if in_program and call('HEXISTS', P .. 'offered', key) == 1 then return false end
  local held = read('revisits', key) or {count = 0}
  local is_new = held.count <= (in_flight or 0)
  if is_new then held.count = held.count + 1 end
  held.offered = held.offered or in_program
  write('revisits', key, held)
  return is_new
end

local function end_round(key, recurs)
  local kind = recurs and 'recurring' or 'revisits'
  local round = read(kind, key)
  if round.offered then call('HSET', P .. 'offered', key, 1) end
  if round.removed or round.count == 1 then
    call('HDEL', P .. kind, key)
  elseif recurs then
    rest(key, round, now + round.every)
  else
    round.count = round.count - 1
    write(kind, key, round)
  end
end

local function wake_sleepers()
  local woken = call('ZRANGEBYSCORE', P .. 'sleeping', '-inf', now, 'LIMIT', 0, 2000)
  for _, member in ipairs(woken) do
    if string.sub(member, 1, 1) == 'r' then
      local key = string.sub(member, 2)
      local round = read('recurring', key)
      end_rest(key, round)
      queue(round.host, round.lane, round.job)
    else
      local name, lane, _, deaths, job_at = struct.unpack(ROW, member, 2)
      put(name, lane, deaths, string.sub(member, job_at))
      crawl.asleep = crawl.asleep - 1
    end
  end
  call_for('ZREM', 'sleeping', woken)
end
