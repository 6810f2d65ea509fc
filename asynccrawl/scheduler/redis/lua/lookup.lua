-- Questions about keys, which a node asks between its steps. Each may be repeated.

local function main()
  if ask.items then return {known = call_for('SMISMEMBER', 'item_keys', ask.items)} end
  if call('SADD', P .. 'seen', ask.key) == 1 then call('HSET', P .. 'claims', ask.key, ask.owner) end
  return {claimed = call('HGET', P .. 'claims', ask.key) == ask.owner}
end
