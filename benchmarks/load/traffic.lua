-- For wrk, with one thread: each select is followed by a reward for the decision that it returned.
-- Arguments: the experiments' prefix, how many there are, items in a batch (0: none), "keys" or "none".
-- An arm is named EXPERIMENT/NUMBER, so a reply says where its reward goes.
-- Words in the prefix vary single calls:
--   metrics     each reward is followed by a value of a metric
--   context     each select has ten fields, one of which decides the best arm
--   rank        each select ranks 3 arms, and the first is rewarded
--   ofrep       each select is an OpenFeature evaluation

local prefix, experiments, batch, with_keys
local unrewarded, unmeasured, with = {}, {}, {}
local headers = { ["Content-Type"] = "application/json", ["Authorization"] = "Bearer benchmark-app-key" }
counts = { selects = 0, rewards = 0, faults = 0 }

function init(args)
  prefix, experiments, batch, with_keys = args[1], tonumber(args[2]), tonumber(args[3]), args[4] == "keys"
  for word in prefix:gmatch("%a+") do
    with[word] = true
  end
  math.randomseed(tonumber(args[5]))
end

local function any_experiment()
  return prefix .. "-" .. math.random(experiments)
end

-- wrk does not say which request a reply is for, so this field changes only now and then.
local function device()
  return math.floor(counts.selects / 500) % 2
end

local function context_fields()
  local random = math.random
  return string.format(
    '"device":"d%d","country":"c%d","browser":"b%d","source":"s%d","returning":%s,"member":%s,'
      .. '"cart":%.2f,"visits":%d,"hour":%d,"tags":["t%d","t%d"]',
    device(), random(50), random(6), random(12), tostring(random() < 0.4), tostring(random() < 0.1),
    200 * random(), random(30), random(24) - 1, random(20), random(20))
end

local function key_field()
  local name = with.ofrep and "targetingKey" or "key"
  return string.format('"%s":"%08x%08x"', name, math.random(2^31), math.random(2^31))
end

local function select_request(experiment)
  local fields = {}
  if with_keys then
    fields[1] = key_field()
  end
  if with.context then
    fields[#fields + 1] = '"context":{' .. context_fields() .. "}"
  end
  if with.rank then
    fields[#fields + 1] = '"count":3'
  end
  local body = "{" .. table.concat(fields, ",") .. "}"
  if with.ofrep then
    return "/ofrep/v1/evaluate/flags/" .. experiment, '{"context":' .. body .. "}"
  end
  return "/experiments/" .. experiment .. (with.rank and "/rank" or "/select"), body
end

-- Arms pay from 10% to 19% of the time: close enough that no policy can settle on one at once.
local function reward_fields(decision)
  local merit = (decision.arm + (with.context and 5 * device() or 0)) % 10
  local pays = math.random() < 0.1 + merit / 100
  return '"decision_id":"' .. decision.id .. '","reward":' .. (pays and "1" or "0")
end

local function post(path, body)
  return wrk.format("POST", path, headers, body)
end

local function metric_request(decision)
  local body = string.format('{"metric":"errors","decision_id":"%s","reward":%d}', decision.id, math.random() < 0.01 and 1 or 0)
  return post("/experiments/" .. decision.experiment .. "/reward", body)
end

function request()
  if #unmeasured > 0 then
    return metric_request(table.remove(unmeasured))
  end
  local decisions = table.remove(unrewarded)
  if batch == 0 then
    if decisions then
      unmeasured[#unmeasured + 1] = with.metrics and decisions[1] or nil
      return post("/experiments/" .. decisions[1].experiment .. "/reward", "{" .. reward_fields(decisions[1]) .. "}")
    end
    return post(select_request(any_experiment()))
  end
  local items = {}
  for i = 1, batch do
    local experiment = decisions and decisions[i].experiment or any_experiment()
    local fields = decisions and reward_fields(decisions[i]) or key_field()
    items[i] = '{"experiment":"' .. experiment .. '",' .. fields .. "}"
  end
  return post(decisions and "/batch/reward" or "/batch/select", '{"items":[' .. table.concat(items, ",") .. "]}")
end

local function has(body, text)
  return body:find(text, 1, true)
end

local function decisions_in(body)
  if with.ofrep then
    local experiment, arm, id = body:match('"variant":"([^/]+)/(%d+)".*"decision_id":"([^"]+)"')
    return { { id = id, experiment = experiment, arm = tonumber(arm) } }
  end
  local decisions = {}
  for id, experiment, arm in body:gmatch('"decision_id":"([^"]+)","arm":"([^/]+)/(%d+)"') do
    decisions[#decisions + 1] = { id = id, experiment = experiment, arm = tonumber(arm) }
  end
  return decisions
end

function response(status, _, body)
  if status ~= 200 or has(body, '"error"') or has(body, '"duplicate":true') or has(body, '"repeated":true') then
    counts.faults = counts.faults + 1
  elseif has(body, '"duplicate"') then
    counts.rewards = counts.rewards + math.max(batch, 1)
  else
    local decisions = decisions_in(body)
    unrewarded[#unrewarded + 1] = decisions
    counts.selects = counts.selects + (with.rank and 1 or #decisions)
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
