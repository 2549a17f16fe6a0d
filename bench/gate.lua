-- The load for gate.py: Chat requests whose messages are cut from the files `prose` and `code`.
-- With a seed, every message of every request is cut afresh and starts with a number of its own.
local texts, model, messages, size, repeated

local function message(index)
  local text = texts[index % 2 + 1]
  -- A cut at a space never splits an escape.
  local from = text:find(" ", math.random(#text - 3 * size), true)
  local to = text:find(" ", from + size - 12, true)
  local role = (messages - index) % 2 == 0 and "user" or "assistant"
  return ('{"role":"%s","content":"%d%s"}'):format(role, math.random(1e9), text:sub(from, to))
end

local function build()
  local list = {}
  for index = 1, messages do list[index] = message(index) end
  local body = ('{"model":"%s","messages":[%s]}'):format(model, table.concat(list, ","))
  return wrk.format("POST", nil, nil, body)
end

function init(args)
  wrk.headers["authorization"] = "Bearer " .. args[1]
  wrk.headers["content-type"] = "application/json"
  model, messages, size = args[2], tonumber(args[3]), tonumber(args[4])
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
