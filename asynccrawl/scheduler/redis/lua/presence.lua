-- A node says that it lives, or that it leaves. Either may be repeated.

local function main()
  local node = read('nodes', ask.caller)
  if ask.leave then
    call('DEL', P .. 'reply:' .. ask.caller)
    if node then remove_node(node, false) end
    if node and ask.ended then crawl.ended = true end
  elseif node then
    hear(node)
    write('nodes', node.name, node)
  end
  return {}
end
