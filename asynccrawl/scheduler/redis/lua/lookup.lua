-- Questions about keys, which a node asks between its steps. Each may be repeated.

local function main()
  if ask.items then return {known = call_for('SMISMEMBER', 'item_keys', ask.items)} end
  local claimed = {}
  for i, key in ipairs(ask.keys) do
    if call('SADD', P .. 'seen', key) == 1 then call('HSET', P .. 'claims', key, ask.owners[i]) end
    claimed[i] = call('HGET', P .. 'claims', key) == ask.owners[i] and 1 or 0
  end
  return {claimed = claimed}
end
