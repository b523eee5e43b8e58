-- For wrk, with one thread: posts each line of a file in turn, and counts the answers with a score.

local requests, sent, worker = {}, 0, nil
scored = 0

function setup(thread)
  worker = thread
end

function init(arguments)
  wrk.headers["Authorization"] = "Bearer " .. os.getenv("TOKEN")
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, nil, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

function response(status, _, body)
  if status == 200 and body:find('"score":%d') then
    scored = scored + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"load": {"answers": %d, "scored": %d, "lost": %d, "seconds": %f, "p50": %f, "p99": %f}}',
    summary.requests,
    worker:get("scored"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6,
    latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3
  ))
end
