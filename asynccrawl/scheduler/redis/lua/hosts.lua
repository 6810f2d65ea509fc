-- Host clocks, shared by all nodes. `ready` ranks the hosts that may be leased, and `timers` holds those that wait.
-- A host is forgotten as soon as it has no backlog, no slot in use and no time to wait.

-- A ticket is level and priority, requests in flight, arrival, and the host's name.
local TICKET = '>I6I4I6'
local hosts, touched = {}, {}

local function host_named(name)
  local host = hosts[name]
  if not host then
    host = read('hosts', name) or {active = 0, limit = 1, spaced = true, levels = {}}
    hosts[name], touched[#touched + 1] = host, name
  end
  return host
end

local function has_slot(host)
  return host.active < host.limit and not host.gate and (host.ready_at or 0) <= now
end

-- `kept_until` saves the next slot for a fetch that some node is waiting with.
local function is_ready(host)
  return host.lane and has_slot(host) and (host.kept_until or 0) <= now
end

local function shelve(host, shelved)
  if host.shelved ~= shelved then
    host.shelved = shelved
    for level, waiting in pairs(host.levels) do count(crawl.shelved, level, shelved and waiting or -waiting) end
  end
end

local function take_slot(node, name, host, lease)
  host.active = host.active + 1
  count(node.slots, name, 1)
  if host.spaced then host.gate, host.gater = lease, node.name end
  return host.spaced
end

local function free_slots(node, name, host, slots)
  slots = math.min(slots, node.slots[name] or 0)
  host.active = host.active - slots
  count(node.slots, name, -slots)
end

local function wake_hosts()
  for _, name in ipairs(call('ZRANGEBYSCORE', P .. 'timers', '-inf', now, 'LIMIT', 0, 2000)) do
    local host = host_named(name)
    if (host.ready_at or 0) <= now then shelve(host, nil) end
  end
end

flushes[#flushes + 1] = function()
  local unready, ready, untimed, timed, forgotten, kept = {}, {}, {}, {}, {}, {}
  for _, name in ipairs(touched) do
    local host = hosts[name]
    if host.ready_at and host.ready_at <= now then
      shelve(host, nil)
      host.ready_at = nil
    end
    if host.kept_until and host.kept_until <= now then host.kept_until = nil end
    local ticket = is_ready(host) and struct.pack(TICKET, host.lane, host.active, host.arrival) or nil
    if ticket ~= host.ticket then
      if host.ticket then unready[#unready + 1] = host.ticket .. name end
      if ticket then ready[#ready + 1], ready[#ready + 2] = '0', ticket .. name end
      host.ticket = ticket
    end
    local timer = host.ready_at or host.kept_until
    if timer ~= host.timer then
      if timer then
        timed[#timed + 1], timed[#timed + 2] = timer, name
        due_by(timer)
      else
        untimed[#untimed + 1] = name
      end
      host.timer = timer
    end
    if host.lane or host.active > 0 or timer then
      kept[#kept + 1], kept[#kept + 2] = name, pack(host)
    else
      forgotten[#forgotten + 1] = name
    end
  end
  call_for('ZREM', 'ready', unready)
  call_for('ZADD', 'ready', ready)
  call_for('ZREM', 'timers', untimed)
  call_for('ZADD', 'timers', timed)
  call_for('HDEL', 'hosts', forgotten)
  call_for('HSET', 'hosts', kept)
end
