-- wrk script: POST the lines of a file in turn as JSON bodies, until `wanted` have been answered.
-- No request is left running at the end, to go uncounted or to slow whoever is measured next.
local ffi = require("ffi")
ffi.cdef("int getpid(void); int kill(int, int);")
local requests, at, wanted, sent, answered = {}, 0, 0, 0, 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
  wanted = tonumber(args[2])
end

function delay()
  sent = sent + 1
  return sent > wanted and 1e9 or 0
end

function request()
  at = at % #requests + 1
  return requests[at]
end

function response()
  answered = answered + 1
  if answered == wanted then
    wrk.thread:stop()
    ffi.C.kill(ffi.C.getpid(), 2)
  end
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"requests": %d, "seconds": %f, "failed": %d, "median_ms": %f, "p99_ms": %f, "max_ms": %f}\n',
    summary.requests, summary.duration / 1e6,
    errors.status + errors.timeout,  -- A server that closes an idle connection has not failed.
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3))
end
