-- The other scripts begin with these functions, which make the entries of a shard's
-- index of keys.

local longNumbers = {[24] = '>I1', [25] = '>I2', [26] = '>I4', [27] = '>I8'}

-- head reads the head of a CBOR item. It returns the head's number and the place after it.
local function head(value, at)
  local number = string.byte(value, at) % 32
  if number < 24 then return number, at + 1 end
  return struct.unpack(longNumbers[number], value, at + 1)
end

-- keyOf returns the key in a record's value. It follows the group, and two times.
local function keyOf(value)
  local groupSize, at = struct.unpack('>I4', value, 18)
  local size
  at = at + groupSize
  for _ = 1, 4 do
    size, at = head(value, at)
  end
  return string.sub(value, at, at + size - 1)
end

-- keyMark stands for a key in the index. Keys may share one, so a reader compares the key.
local function keyMark(key)
  return string.sub(redis.sha1hex(key), 1, 12)
end

