-- Who is in the crawl. A node's leases, slots and cursors last as long as it is heard from, and go back together.

local function all_nodes()
  local nodes = call('HVALS', P .. 'nodes')
  for i = 1, #nodes do nodes[i] = unpack_value(nodes[i]) end
  return nodes
end

local function any(nodes, test)
  for _, node in ipairs(nodes) do
    if test(node) then return true end
  end
  return false
end

local function is_alive(node)
  return now - node.heard <= node.lasts
end

-- The crawl counts the nodes that have each flag.
local function flag(node, name, value)
  if (node[name] or false) ~= value then
    node[name], crawl[name] = value, crawl[name] + (value and 1 or -1)
  end
end

local function remove_node(node, died)
  for _, row in ipairs(call('HVALS', P .. 'leases:' .. node.name)) do
    local name, lane, arrival, deaths, job_at = struct.unpack(ROW, row)
    put_at(name, lane, arrival, math.min(deaths + (died and 1 or 0), 255), string.sub(row, job_at))
    growth[name], crawl.leased = growth[name] - 1, crawl.leased - 1
  end
  for name, slots in pairs(node.slots) do
    local host = host_named(name)
    host.active = host.active - slots
    if host.gater == node.name then host.gate, host.gater = nil, nil end
  end
  for _, cursor in pairs(crawl.cursors) do
    if cursor.holder == node.name then cursor.holder, cursor.left_open = nil, cursor.left_open or died end
  end
  for _, name in ipairs({'leading', 'seeding', 'rooting', 'sowing', 'hungry'}) do flag(node, name, false) end
  call('DEL', P .. 'leases:' .. node.name)
  crawl.nodes = crawl.nodes - call('HDEL', P .. 'nodes', node.name)
end

-- If a node is back after a time in which none was heard, Redis itself was away, and that counts against nobody.
local function hear(node)
  if now - crawl.heard > node.lasts / 2 then
    for _, other in ipairs(all_nodes()) do
      other.heard = now
      write('nodes', other.name, other)
    end
  end
  node.heard, crawl.heard = now, now
end

-- Removes the dead, and returns the others.
local function sweep(own_name)
  local living = {}
  for _, node in ipairs(all_nodes()) do
    if node.name ~= own_name then
      if not is_alive(node) then
        remove_node(node, true)
      else
        living[#living + 1] = node
        if node.hungry and now - node.asked > 1 then
          flag(node, 'hungry', false)
          write('nodes', node.name, node)
        end
      end
    end
  end
  crawl.sweep_at = now + 0.25
  return living
end

-- Whether some key was removed behind the crawl's back.
local function is_damaged()
  return call('ZCARD', P .. 'backlog') ~= crawl.queued or call('ZCARD', P .. 'sleeping') ~= crawl.asleep
    or call('HLEN', P .. 'nodes') ~= crawl.nodes
    or (crawl.queued > 0 and call('EXISTS', P .. 'hosts', P .. 'seen') < 2)
    or (crawl.stop > crawl.start and call('XLEN', P .. 'journal') == 0)
end
