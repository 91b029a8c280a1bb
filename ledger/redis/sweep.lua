-- Deletes up to ARGV[1] records of one shard, whose ranks are below the other ARGV:
-- one for each settled state. It starts with a delete, so it runs on a full server.
local records, index, tally, keys = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local limit, swept = tonumber(ARGV[1]), 0
for i = 2, #ARGV do
  local state = string.sub(ARGV[i], 1, 1)
  for _, entry in ipairs(redis.call('ZRANGEBYLEX', index, '[' .. state, '(' .. ARGV[i], 'LIMIT', 0, limit - swept)) do
    local id = string.sub(entry, 10)
    local value = redis.call('HGET', records, id)
    redis.call('ZREM', index, entry)
    if value and string.sub(value, 9, 17) .. id == entry then
      local group = struct.unpack('>I4c0', value, 18)
      redis.call('HDEL', records, id)
      redis.call('ZREM', keys, keyMark(keyOf(value)) .. id)
      if redis.call('HINCRBY', tally, group, '-1') == 0 then redis.call('HDEL', tally, group) end
      swept = swept + 1
    end
  end
end
return swept
