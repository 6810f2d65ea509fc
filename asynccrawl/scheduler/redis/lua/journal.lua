-- The stream of items. An entry holds one step's lines, and its id is the position and the byte count after them.
-- `crawl.outputs` is nil until a node that knows them has joined. Workers' items are kept for them meanwhile.

local function is_kept()
  return not crawl.outputs or #crawl.outputs > 0
end

local function append(packed, lines)
  if lines > 0 and is_kept() then
    crawl.stop, crawl.stop_bytes = crawl.stop + lines, crawl.stop_bytes + #packed
    call('XADD', P .. 'journal', string.format('%.0f-%.0f', crawl.stop, crawl.stop_bytes), 'lines', packed)
  end
end

local function is_written()
  return crawl.start == crawl.stop or not is_kept()
end

local function is_full(most_lines, most_bytes)
  return is_kept() and (crawl.stop - crawl.start >= most_lines or crawl.stop_bytes - crawl.start_bytes >= most_bytes)
end

-- An output's consumer group has one consumer: the node that holds its cursor. It starts again from the cursor.
local function hold_output(output, node)
  local cursor = crawl.cursors[output]
  if cursor.holder and cursor.holder ~= node then return false end
  cursor.holder = node
  redis.pcall('XGROUP', 'DESTROY', P .. 'journal', output)
  call('XGROUP', 'CREATE', P .. 'journal', output, string.format('%.0f-%.0f', cursor.position, 2 ^ 53), 'MKSTREAM')
  return {position = cursor.position, stop = crawl.stop, marked = read('marks', output)}
end

-- An output that sits a run out keeps its cursor, but items are no longer kept for it.
local function follow(outputs)
  for _, output in ipairs(crawl.outputs or {}) do redis.pcall('XGROUP', 'DESTROY', P .. 'journal', output) end
  crawl.outputs = outputs
  for _, output in ipairs(outputs) do
    if not crawl.cursors[output] or crawl.cursors[output].position < crawl.start then
      crawl.cursors[output] = {position = crawl.start, bytes = crawl.start_bytes}
    end
  end
end
