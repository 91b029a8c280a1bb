-- Finds the IDs of a shard's records that may have the key ARGV[4] or ARGV[5]. Its result
-- is a cursor, which is 0 at the end, and then the IDs. If ARGV[3] is 'true' and the index
-- of keys is whole, one call finds them all. Otherwise each call takes a step through about
-- ARGV[2] records, from the cursor ARGV[1].
local records, keys = KEYS[1], KEYS[2]
local key, hidden = ARGV[4], ARGV[5]

if ARGV[3] == 'true' and redis.call('ZCARD', keys) == redis.call('HLEN', records) then
  local result = {'0'}
  local afterEveryID = string.rep('\255', 17)
  for _, mark in ipairs({keyMark(key), keyMark(hidden)}) do
    for _, entry in ipairs(redis.call('ZRANGEBYLEX', keys, '[' .. mark, '(' .. mark .. afterEveryID)) do
      result[#result + 1] = string.sub(entry, #mark + 1)
    end
  end
  return result
end

local step = redis.call('HSCAN', records, ARGV[1], 'COUNT', ARGV[2])
local result, fields, find = {step[1]}, step[2], string.find
for i = 1, #fields, 2 do
  local value = fields[i + 1]
  -- A search of the whole value is quicker than keyOf, and rules out most records.
  if find(value, key, 22, true) or find(value, hidden, 22, true) then
    local found = keyOf(value)
    if found == key or found == hidden then result[#result + 1] = fields[i] end
  end
end
return result
