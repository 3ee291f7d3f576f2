-- Lays an FFT's points out in shared memory so that threads seldom meet in a bank.
local BANKS = 16 -- of complex points; half a warp is served at a time

-- How many turns the first threads of a block need when butterfly j touches point place(j).
local function bank_turns(threads, stride, place)
  local turns = 0
  for first = 0, 4 * BANKS, BANKS do
    local users, most = {}, 0
    for thread = first, first + BANKS - 1 do
      local bank = (thread // threads * stride + place(thread % threads)) % BANKS
      users[bank] = (users[bank] or 0) + 1
      most = math.max(most, users[bank])
    end
    turns = turns + most
  end
  return turns
end

local layouts = {}

-- The gap and frame stride with the fewest bank conflicts in a pass's writes and the next one's reads.
local function layout_of(points, threads, span, radix, across_frames)
  local key, length = table.concat({ points, threads, span, radix, tostring(across_frames) }, " "), span * radix
  for gap = 0, layouts[key] and -1 or length < points and min(length // 4, BANKS - 1) or 0 do
    local least = points + points // length * gap
    for stride = least, least + (threads % BANKS == 0 and not across_frames and 0 or BANKS - 1) do
      local turns = bank_turns(threads, stride, function(j) return j // span * (length + gap) + j % span end)
      if length < points then
        turns = turns + bank_turns(threads, stride, function(j) return j + j // length * gap end)
      elseif across_frames then
        turns = turns + bank_turns(1, stride, function() return 0 end)
      end
      turns = turns + 4 * stride / points -- of equal layouts, the smallest
      if not layouts[key] or turns < layouts[key].turns then
        layouts[key] = { turns = turns, stride = stride, gap = gap }
      end
    end
  end
  return layouts[key]
end

-- A frame's padding takes at most a quarter of its points, and this many more.
return { layout_of = layout_of, slack = BANKS }
