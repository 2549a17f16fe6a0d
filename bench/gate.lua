-- The load for gate.py: Chat requests whose messages are cut from the files `prose` and `code`.
-- With a seed, every message of every request is cut afresh and starts with a number of its own.
local texts, messages, size, repeated, head, opening

-- The load shares its cores with the contestants, so it copies each text as seldom as it can.
local function build()
  local parts, length = { head, "", opening }, #opening
  for index = 1, messages do
    local text = texts[index % 2 + 1]
    -- A cut at a space never splits an escape.
    local from = text:find(" ", math.random(#text - 3 * size), true)
    local to = text:find(" ", from + size - 12, true)
    local role = (messages - index) % 2 == 0 and "user" or "assistant"
    local before = ('{"role":"%s","content":"%d'):format(role, math.random(1e9))
    for _, part in ipairs({ before, text:sub(from, to), index < messages and '"},' or '"}]}' }) do
      parts[#parts + 1], length = part, length + #part
    end
  end
  parts[2] = ("Content-Length: %d\r\n\r\n"):format(length)
  return table.concat(parts)
end

function init(args)
  wrk.headers["authorization"] = "Bearer " .. args[1]
  wrk.headers["content-type"] = "application/json"
  head = wrk.format("POST"):sub(1, -3)
  opening = ('{"model":"%s","messages":['):format(args[2])
  messages, size = tonumber(args[3]), tonumber(args[4])
  texts = { io.open("prose"):read("*a"), io.open("code"):read("*a") }
  math.randomseed(tonumber(args[5]) or 1)
  repeated = args[5] == "repeat" and build()
end

function request()
  return repeated or build()
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, failed, summary.duration)
end
