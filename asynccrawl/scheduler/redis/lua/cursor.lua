-- An output's place in the journal. Only the node that holds it may read and move it. Each call may be repeated.

local function read_entries(cursor)
  local entries = {}
  -- First what was delivered and is not acknowledged, then what is new.
  local from = '0'
  repeat
    local found = call('XREADGROUP', 'GROUP', ask.output, ask.caller, 'COUNT', 32, 'STREAMS', P .. 'journal', from)
    found = found and found[1][2] or {}
    for _, entry in ipairs(found) do entries[#entries + 1] = {entry[1], entry[2][2]} end
    local last = entries[#entries] and entries[#entries][1]
    local is_dry = #found < 32 and from == '>'
    from = (#found < 32 or from == '>') and '>' or last
  until is_dry or (last and tonumber(string.match(last, '%d+')) - cursor.position >= ask.limit)
  -- The output can hold nothing beyond this, unless Redis has lost commits.
  cursor.handed = math.max(cursor.handed or 0, math.min(cursor.position + ask.limit, crawl.stop))
  return {entries = entries}
end

local function advance(cursor)
  -- A call that was given up for lost may still arrive, after later ones.
  if ask.position < cursor.position then return {} end
  for first = 1, #ask.written, 4000 do
    call('XACK', P .. 'journal', ask.output, unpack(ask.written, first, math.min(first + 3999, #ask.written)))
  end
  cursor.position, cursor.bytes, cursor.left_open = ask.position, ask.bytes or cursor.bytes, nil
  write('marks', ask.output, {ask.mark})
  for _, output in ipairs(crawl.outputs) do
    if crawl.cursors[output].position < cursor.position then cursor = crawl.cursors[output] end
  end
  trim(cursor.position, cursor.bytes)
  return {}
end

local function main()
  if ask.crawl ~= crawl.id then return {refused = 'lost'} end
  local cursor = crawl.cursors[ask.output]
  if ask.action == 'take' then
    -- With nothing to write and nothing to close, there is no need to open the output on another node.
    local is_wanted = (cursor.position < crawl.stop or cursor.left_open)
      and call('HEXISTS', P .. 'nodes', ask.caller) == 1
    return {held = is_wanted and hold_output(ask.output, ask.caller)}
  elseif cursor.holder ~= ask.caller then
    return {taken = true}
  elseif ask.action == 'release' then
    cursor.holder = nil
    return {}
  end
  return ask.action == 'read' and read_entries(cursor) or advance(cursor)
end
