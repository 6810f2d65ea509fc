-- What every script ends with. A numbered call takes effect once: asked again, it gets the reply that it got before.

local reply_key = ask.number and P .. 'reply:' .. ask.caller
local kept = reply_key and call('GET', reply_key)
local kept_number = kept and struct.unpack('>I6', kept)
if kept and kept_number >= ask.number then return string.sub(kept, 7) end

local reply
if stored[1] and stored[1] ~= FORMAT then
  reply = {refused = 'format', detail = stored[1]}
elseif ask.crawl and not crawl then
  reply = {refused = 'lost'}
elseif (kept and kept_number < ask.answered) or (ask.steps and ask.crawl == crawl.id and crawl.steps < ask.steps) then
  reply = {refused = 'behind'}
elseif not crawl and call('EXISTS', P .. 'seen', P .. 'backlog', P .. 'journal') > 0 and not ask.fresh then
  reply = {refused = 'lost'}
elseif not (crawl or ask.create) then
  reply = {refused = 'missing'}
else
  -- A Redis that is full refuses only a script's first write, and only one that could take room.
  if reply_key or not crawl then call('HSET', P .. 'crawl', 'format', FORMAT) end
  local is_new = not crawl
  crawl = crawl or new_crawl(ask.create)
  reply = main()
  if reply_key or is_new or ask.writes then
    for i = #flushes, 1, -1 do flushes[i]() end
    call('HSET', P .. 'crawl', 'format', FORMAT, 'header', pack(crawl))
  end
end

reply = pack(reply)
if reply_key and crawl then call('SET', reply_key, struct.pack('>I6', ask.number) .. reply, 'EX', '86400') end
return reply
