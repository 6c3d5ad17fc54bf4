-- For wrk, with one thread: each select is followed by a reward for the decision that it returned.
-- Arguments: the experiments' prefix, how many there are, items in a batch (0: none), "keys" or "none".
-- An arm is named EXPERIMENT/NUMBER, so a reply says where its reward goes.

local prefix, experiments, batch, with_keys
local unrewarded = {}
local headers = { ["Content-Type"] = "application/json", ["Authorization"] = "Bearer benchmark-app-key" }
counts = { selects = 0, rewards = 0, faults = 0 }

function init(args)
  prefix, experiments, batch, with_keys = args[1], tonumber(args[2]), tonumber(args[3]), args[4] == "keys"
  math.randomseed(tonumber(args[5]))
end

local function any_experiment()
  return prefix .. "-" .. math.random(experiments)
end

local function select_fields()
  return with_keys and string.format('"key":"%08x%08x"', math.random(2^31), math.random(2^31)) or ""
end

-- Arms pay from 10% to 19% of the time: close enough that no policy can settle on one at once.
local function reward_fields(decision)
  local pays = math.random() < 0.1 + decision.arm % 10 / 100
  return '"decision_id":"' .. decision.id .. '","reward":' .. (pays and "1" or "0")
end

local function post(path, body)
  return wrk.format("POST", path, headers, body)
end

function request()
  local decisions = table.remove(unrewarded)
  if batch == 0 then
    if decisions then
      return post("/experiments/" .. decisions[1].experiment .. "/reward", "{" .. reward_fields(decisions[1]) .. "}")
    end
    return post("/experiments/" .. any_experiment() .. "/select", "{" .. select_fields() .. "}")
  end
  local items = {}
  for i = 1, batch do
    local experiment = decisions and decisions[i].experiment or any_experiment()
    items[i] = '{"experiment":"' .. experiment .. '"' .. (decisions and "," .. reward_fields(decisions[i]) or "") .. "}"
  end
  return post(decisions and "/batch/reward" or "/batch/select", '{"items":[' .. table.concat(items, ",") .. "]}")
end

local function has(body, text)
  return body:find(text, 1, true)
end

function response(status, _, body)
  if status ~= 200 or has(body, '"error"') or has(body, '"duplicate":true') or has(body, '"repeated":true') then
    counts.faults = counts.faults + 1
  elseif has(body, '"duplicate"') then
    counts.rewards = counts.rewards + math.max(batch, 1)
  else
    local decisions = {}
    for id, experiment, arm in body:gmatch('"decision_id":"([^"]+)","arm":"([^/]+)/(%d+)"') do
      decisions[#decisions + 1] = { id = id, experiment = experiment, arm = tonumber(arm) }
    end
    counts.selects = counts.selects + #decisions
    unrewarded[#unrewarded + 1] = decisions
  end
end

local thread

function setup(started)
  thread = started
end

function done(summary, latency)
  local seen, errors = thread:get("counts"), summary.errors
  print(string.format('{"selects":%d,"rewards":%d,"faults":%d,"seconds":%f,"p50_ms":%f,"p99_ms":%f}',
    seen.selects, seen.rewards, seen.faults + errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
