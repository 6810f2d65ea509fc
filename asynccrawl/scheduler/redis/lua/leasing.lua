-- Choosing the best requests of ready hosts.

local KEPT_FOR_TURN = 0.25

-- Slots for fetches outside the backlog. A turn on a shelved host is let through, to be told so instead of waiting.
local function grant_turns(node, names, slots, first_id)
  local granted = {}
  for i, name in ipairs(names) do
    if #granted >= slots then break end
    local host = host_named(name)
    if has_slot(host) or host.shelved then
      host.kept_until = nil
      granted[#granted + 1] = {i - 1, take_slot(node, name, host, first_id + #granted)}
    else
      host.kept_until = now + KEPT_FOR_TURN
    end
  end
  return granted
end

local function goes_after(one, other)
  if one.lane ~= other.lane then return one.lane > other.lane end
  if one.active ~= other.active then return one.active > other.active end
  return one.arrival > other.arrival
end

-- The best comes last. `ready` is out of date for the hosts that this step has touched.
local function lines_in_order(wanted)
  local lines = {}
  for _, name in ipairs(touched) do
    local host = hosts[name]
    if is_ready(host) then
      lines[#lines + 1] = {name = name, lane = host.lane, active = host.active, arrival = host.arrival}
    end
  end
  for _, ticket in ipairs(call('ZRANGE', P .. 'ready', '0', wanted + #touched - 1)) do
    local lane, active, arrival, name_at = struct.unpack(TICKET, ticket)
    local name = string.sub(ticket, name_at)
    if not hosts[name] then lines[#lines + 1] = {name = name, lane = lane, active = active, arrival = arrival} end
  end
  table.sort(lines, goes_after)
  return lines
end

local function read_line(line, more)
  local last = line.rows and line.rows[#line.rows]
  local from = last and '(' .. last or '[' .. line.name .. '\0'
  line.rows, line.next = call('ZRANGEBYLEX', P .. 'backlog', from, '(' .. line.name .. '\1', 'LIMIT', '0', more), 1
end

-- Takes the line's first row, and moves its host on to the next.
local function pop(line, host, more)
  count_waiting(host, level_of(line.lane), -1)
  line.next = line.next + 1
  if not next(host.levels) then
    host.lane, host.arrival = nil, nil
    return
  end
  if line.next > #line.rows then read_line(line, more) end
  local _
  _, line.lane, line.arrival = struct.unpack(ROW, line.rows[line.next])
  host.lane, host.arrival = line.lane, line.arrival
end

-- Returns the rows, and the indexes of those that gate their hosts.
local function lease(node, room, deepest, first_id, alone_after)
  local rows, gated, held = {}, {}, {}
  -- While other nodes have nothing to do, this one leaves them their share of each host.
  local sharers = crawl.hungry + (node.hungry and 0 or 1)
  write_rows()
  local lines = lines_in_order(room + (sharers > 1 and total(node.slots) or 0))
  while #rows < room and #lines > 0 do
    local line = table.remove(lines)
    if level_of(line.lane) > deepest then break end
    local host = host_named(line.name)
    local share = math.ceil(host.limit / sharers) - (node.slots[line.name] or 0)
    if share > 0 then
      -- As many as this host is likely to give, and one to tell what its next is.
      local more = host.spaced and 1 or math.min(share, host.limit - host.active, math.ceil(room / (#lines + 1)))
      if not line.rows then read_line(line, more + 1) end
      local row, id = line.rows[line.next], first_id + #rows
      -- A request that nodes have died with goes to a node that has no other, so that it alone is blamed next time.
      local is_suspect = string.byte(row, #line.name + 14) >= alone_after
      if is_suspect and node.leased + #rows > 0 then break end
      pop(line, host, more)
      if take_slot(node, line.name, host, id) then gated[#gated + 1] = #rows end
      rows[#rows + 1], held[#held + 1], held[#held + 2] = row, struct.pack('>I6', id), row
      node.alone = is_suspect
      if is_suspect then break end
      if is_ready(host) then
        line.active = host.active
        local place = #lines
        while place > 0 and goes_after(line, lines[place]) do place = place - 1 end
        table.insert(lines, place + 1, line)
      end
    end
  end
  call_for('ZREM', 'backlog', rows)
  call_for('HSET', 'leases:' .. node.name, held)
  node.leased, crawl.leased = node.leased + #rows, crawl.leased + #rows
  return rows, gated
end

local function shallowest_level()
  local shallowest
  for level, unfinished in pairs(crawl.levels) do
    if unfinished > (crawl.shelved[level] or 0) and level < (shallowest or math.huge) then shallowest = level end
  end
  return shallowest or 0
end
