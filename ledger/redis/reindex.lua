-- Adds about ARGV[2] of a shard's records to its index of keys, from the cursor ARGV[1].
-- Its result is the next cursor. The first step drops the index, since the first release
-- leaves in it the entries of the records that it sweeps.
local records, keys = KEYS[1], KEYS[2]
if ARGV[1] == '0' then redis.call('UNLINK', keys) end
local step = redis.call('HSCAN', records, ARGV[1], 'COUNT', ARGV[2])
local fields = step[2]
for i = 1, #fields, 2 do
  redis.call('ZADD', keys, '0', keyMark(keyOf(fields[i + 1])) .. fields[i])
end
return step[1]
