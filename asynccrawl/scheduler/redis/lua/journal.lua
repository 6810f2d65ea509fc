-- The stream of items. An entry holds one step's lines, and its id is the position and the byte count after them.
-- `crawl.outputs` is nil until a node that knows them has joined. Only a node that leads can say that there are none:
-- without one, workers' items are kept for whoever comes. No output is owed those from `crawl.unowed` on.

local function is_kept()
  return crawl.leading == 0 or #crawl.outputs > 0
end

local function append(packed, lines)
  if lines > 0 and is_kept() then
    crawl.stop, crawl.stop_bytes = crawl.stop + lines, crawl.stop_bytes + #packed
    call('XADD', P .. 'journal', string.format('%.0f-%.0f', crawl.stop, crawl.stop_bytes), 'lines', packed)
  end
end

local function is_written()
  return crawl.start == crawl.stop or crawl.stop == crawl.unowed or not is_kept()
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
  return {position = cursor.position, handed = cursor.handed or 0, stop = crawl.stop, marked = read('marks', output)}
end

local function trim(position, bytes)
  crawl.start, crawl.start_bytes = position, bytes
  call('XTRIM', P .. 'journal', 'MINID', string.format('%.0f', position + 1))
end

-- A node that leads has joined. If it has no output, what workers have kept for it goes, unless older items are before.
local function forsake_items()
  if #crawl.outputs == 0 and crawl.start == crawl.unowed then trim(crawl.stop, crawl.stop_bytes) end
  crawl.unowed = #crawl.outputs == 0 and crawl.stop or nil
end

-- An output that sits a run out keeps its cursor, but items are no longer kept for it.
local function follow(outputs)
  for _, output in ipairs(crawl.outputs or {}) do redis.pcall('XGROUP', 'DESTROY', P .. 'journal', output) end
  crawl.outputs = outputs
  for _, output in ipairs(outputs) do
    local cursor = crawl.cursors[output]
    if not cursor or cursor.position < crawl.start then
      crawl.cursors[output] = {position = crawl.start, bytes = crawl.start_bytes, handed = cursor and cursor.handed}
    end
  end
end
