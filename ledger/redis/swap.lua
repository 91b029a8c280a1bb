-- Makes many compare-and-swaps. Each has four KEYS (records, index, tally, keys) and four
-- ARGV (ID, old token or '', new value or '', limit or ''). Its result is 1, or an error,
-- or the value that is there instead ('' for none). For a value that is longer than the
-- limit, the result is minus its length.
local call, sub = redis.call, string.sub

local function count(tally, value, n)
  if string.byte(value, 9) >= 4 then
    local group = struct.unpack('>I4c0', value, 18)
    if call('HINCRBY', tally, group, n) == 0 then call('HDEL', tally, group) end
  end
end

local function swap(records, index, tally, keys, id, token, new, limit)
  local old = call('HGET', records, id) or ''
  if sub(old, 1, 8) ~= token then
    if limit ~= '' and #old > tonumber(limit) then return -#old end
    return old
  end

  if new == '' then
    call('HDEL', records, id)
  else
    -- A full server refuses only a script's first write, so nothing is left half done.
    local result = redis.pcall('HSET', records, id, new)
    if type(result) == 'table' then return result end
  end
  local from, to = sub(old, 9, 17), sub(new, 9, 17)
  local oldKey = old ~= '' and keyOf(old)
  local newKey = new ~= '' and keyOf(new)
  if old ~= '' then
    if from ~= to then call('ZREM', index, from .. id) end
    if oldKey ~= newKey then call('ZREM', keys, keyMark(oldKey) .. id) end
    count(tally, old, '-1')
  end
  if new ~= '' then
    if from ~= to then call('ZADD', index, '0', to .. id) end
    if oldKey ~= newKey then call('ZADD', keys, '0', keyMark(newKey) .. id) end
    count(tally, new, '1')
  end
  return 1
end

local results = {}
for i = 1, #KEYS, 4 do
  results[#results + 1] = swap(KEYS[i], KEYS[i + 1], KEYS[i + 2], KEYS[i + 3],
    ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3])
end
return results
