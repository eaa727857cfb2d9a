-- Has wrk post a CSV file to table t in bodies of about SIZE bytes:  -- FILE SIZE [forever]
-- A file that ends in .lp is in InfluxDB's line protocol. The first line is left out.
-- Each is sent once, on one thread, and the seconds that took are printed.

local ffi = require("ffi")
ffi.cdef("struct moment { long s, ns; }; int clock_gettime(int, struct moment*);")

local function now()
    local moment = ffi.new("struct moment")
    ffi.C.clock_gettime(1, moment)
    return tonumber(moment.s) + tonumber(moment.ns) / 1e9
end

local requests, allowed, answered, forever, began = {}, 0, 0, false, nil
local sent = -1 -- wrk asks for one request just to look at it

function init(args)
    local file = assert(io.open(args[1]))
    forever = args[3] ~= nil
    file:read("*l")
    while not (forever and #requests == 8) do
        local rows, rest = file:read(tonumber(args[2]), "*L")
        if not rows then break end
        local path, table_line = "/", "t\n"
        if args[1]:match("%.lp$") then path, table_line = "/write", "" end
        requests[#requests + 1] = wrk.format("POST", path, {}, table_line .. rows .. (rest or ""))
    end
    if forever then delay, response = nil, nil end
end

function delay()
    began = began or now()
    allowed = allowed + 1
    return allowed <= #requests and 0 or 3600000
end

function request()
    sent = sent + 1
    return requests[(sent - 1) % #requests + 1]
end

function response(status, _, body)
    assert(status == 204, body)
    answered = answered + 1
    if answered == #requests then
        print(now() - began)
        os.exit(0)
    end
end
