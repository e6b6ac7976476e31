-- Written by `gpueff setup`. It prints a note when a script's request ignores gpueff's advice.
-- It needs no other file, and changes no option. Loaded after a site's own filter, it runs that first.
do
local cluster = @CLUSTER@
local workloads_dir = @WORKLOADS_DIR@
local off_file = @OFF_FILE@
local python = @PYTHON@
local edition = @EDITION@

local DEADLINE_S = "0.7"

-- Prints the script's key, its path as typed, and its note. Without gpueff there is none.
-- sacct knows only the job's directory, so under --chdir the key can be that of a path there.
local FIND_NOTE = [[
cluster=$1 folder=$2 off_file=$3 python=$4 script=$5 chdir=$6
[ ! -e "$off_file" ] && [ -e "$python" ] || exit
uid=$(id -u) typed=${script#"$(pwd -P)"/}
show() {
    key=$(printf '%s %s script %s' "$cluster" "$uid" "$(realpath -sm -- "$1")" | sha256sum)
    key=$(printf %.12s "$key")
    [ -f "$folder/$uid/own/$key.note" ] || return
    printf '%s\0%s\0' "$key" "$typed"
    exec cat "$folder/$uid/own/$key.note"
}
show "$script"
there=$chdir/$typed
[ "$typed" = "${typed#/}" ] && [ ! -e "$there" -o "$there" -ef "$script" ] && show "$there"
]]

-- Prints "due" after a pause, or in another login once the previous submission has run and is in
-- the note. A login is the user's topmost process above sbatch, so a loop of any pace gets one note.
-- Of submissions side by side, one can make the claim.
local CLAIM_NOTE = [[
key=$1 now=$2 pause_s=$3 submitted=$4 home=$5 cache=${6:-$5/.cache}
umask 077
enter() { mkdir -p "$1" && [ ! -L "$1" ] && cd "$1" && [ -O . ] && [ -w . ]; }
{ [ -O "$home" ] && enter "$cache/gpueff/notes"; } || enter "/tmp/gpueff-notes-$(id -u)" || exit
pid=$$
while [ -O "/proc/$pid/status" ] && read -r stat <"/proc/$pid/stat"; do
    set -- ${stat##*) }
    login=$pid pid=$2
done
last=$(stat -c %Y "$key") && read -r last_login <"$key"
echo "$login" >"$key" && touch -d "@$now" "$key" || exit
[ $((now - ${last:=0})) -ge "$pause_s" ] ||
    [ "$login" != "$last_login" -a "$last" -le "$submitted" -a "$submitted" -lt "$now" ] || exit
mkdir "$key.$last" || exit
echo due
find . -mindepth 1 -maxdepth 1 -regextype posix-extended -regex '\./[0-9a-f]{12}(\.[0-9]+)?' \
    ! -name "$key.$last" \( -name "$key.*" -o -mtime +7 \) -delete
]]

local function quoted(text)
    return "'" .. (tostring(text):gsub("'", [['\'']])) .. "'"
end

-- What a shell script printed by the deadline. A process on a hanging mount can outlast its kill,
-- so only `head` holds the pipe that is read here.
local function output_of(script, arguments)
    local words = {
        "exec </dev/null 2>/dev/null /usr/bin/env -i PATH=/usr/bin:/bin timeout -s KILL", DEADLINE_S,
        "sh -c", quoted("(\n" .. script .. ") | head -c 16384"), "gpueff",
    }
    for _, argument in ipairs(arguments) do
        words[#words + 1] = quoted(argument)
    end
    local pipe = assert(io.popen(table.concat(words, " ")))
    local output = pipe:read("*a")
    pipe:close()
    return output
end

local function read_note(options)
    local place = {cluster, workloads_dir, off_file, python, options.argv[1], options.chdir or ""}
    local key, script, text = output_of(FIND_NOTE, place):match("^(%x+)%z(%Z+)%z(.*)$")
    local note = {lines = {}}
    for name, value in (text or ""):gmatch("([%w_]+)\t([^\n]*)\n") do
        if name == "line" then
            table.insert(note.lines, value)
        else
            note[name] = value
        end
    end
    note.key, note.script = key, script
    return note.format == "1" and tonumber(note.expires) > os.time() and note or nil
end

-- A count that was given. Slurm shows one that was not as nil, 0, -2 or nearly 2^32.
local function count_of(text)
    local count = tonumber((text or ""):match("^%d+") or "0")
    return count > 0 and count < 2 ^ 31 and count or nil
end

-- The type and count in "a100:2", "a100" or "2".
local function type_and_count(text)
    local type, count = text:match("^(.*)[:=](%d+)$")
    if type or text:match("^%d*$") then
        return type ~= "" and type or nil, tonumber(count or text) or 1
    end
    return text, 1
end

-- Each GPU request, with its type, its count and what that count is per.
local function gpu_requests(options)
    local requests = {}
    local function add(per, text)
        local type, count = type_and_count(text)
        if count > 0 then
            table.insert(requests, {per = per, type = type, count = count})
        end
    end
    -- GRES reads "gres:gpu:1", and from 23.11 "gres/gpu:1".
    for name, per in pairs({gres = "node", ["tres-per-task"] = "task"}) do
        for item in (options[name] or ""):gmatch("[^,]+") do
            local kind, rest = item:gsub("^gres[:/]", ""):match("^([^:=]*)[:=]?(.*)$")
            if kind == "gpu" or kind == "shard" or kind == "mps" then
                add(per, rest)
            end
        end
    end
    for _, per in ipairs({"job", "node", "task"}) do
        for item in (options[per == "job" and "gpus" or "gpus-per-" .. per] or ""):gmatch("[^,]+") do
            add(per, item)
        end
    end
    return requests
end

local function is_listed(item, list)
    return ("," .. list .. ","):find("," .. item .. ",", 1, true) ~= nil
end

-- Whether the number is one that the note lists, or the note knows none.
local function is_old(number, listed)
    return not listed or is_listed(string.format("%.0f", number), listed)
end

local function mib_of(text)
    local number, unit = (text or ""):match("^(%d+)([KMGT]?)")
    return number and tonumber(number) * (({K = 1 / 1024, G = 1024, T = 1024 ^ 2})[unit] or 1)
end

local function is_in_old_place(options, requests, note)
    local partitions = options.partition
    if partitions and not is_listed(note.partition or "", partitions) then
        return false
    end
    if partitions and note.new_partition and is_listed(note.new_partition, partitions) then
        return false
    end
    for _, request in ipairs(requests) do
        local type = request.type and request.type:lower()
        if type and (type == note.new_gpu_type or type ~= (note.gpu_type or type)) then
            return false
        end
    end
    return (options.constraint or "") == (note.constraint or "")
end

local function is_of_old_size(options, requests, note)
    local nodes, tasks = count_of(options.nodes) or 1, count_of(options.ntasks) or 1
    -- Without --nodes, Slurm spreads tasks or --gpus as it did before.
    local nodes_are_open = not (options.nodes or ""):match("^%d+$")
    if nodes_are_open and (tasks > 1 or options.gpus) then
        nodes = tonumber(note.nodes) or nodes
    end
    if tasks == 1 then
        tasks = nodes * (count_of(options["ntasks-per-node"]) or 1)
    end
    local times, gpus = {job = 1, node = nodes, task = tasks}, 0
    for _, request in ipairs(requests) do
        gpus = math.max(gpus, request.count * times[request.per])
    end
    local cpus_per_gpu = count_of(options["cpus-per-gpu"])
    local cpus = cpus_per_gpu and cpus_per_gpu * gpus
        or tasks * (count_of(options["cpus-per-task"]) or 1)
    local ram_is_old = note.cpus or not note.ram_mib -- RAM that is not named follows the CPUs.
    for name, count in pairs({mem = nodes, ["mem-per-cpu"] = cpus, ["mem-per-gpu"] = gpus}) do
        local mib = mib_of(options[name])
        if mib then
            ram_is_old = is_old(mib * count, note.ram_mib)
        end
    end
    return is_old(nodes, note.nodes) and is_old(gpus, note.gpus) and is_old(cpus, note.cpus)
        and ram_is_old
end

local function is_due(note)
    local arguments = {
        note.key, os.time(), note.pause_s:match("%d+"), note.submitted:match("%d+"),
        os.getenv("HOME") or "", os.getenv("XDG_CACHE_HOME") or "",
    }
    return output_of(CLAIM_NOTE, arguments) == "due\n"
end

local function show(note)
    local script = note.script:gsub("^%-", "./-")
    if script:find("[^%w_./+-]") then
        script = quoted(script)
    end
    for _, line in ipairs(note.lines) do
        local text = line:gsub("{script}$", function() return script end)
        text = text:gsub("%c", "?"):gsub("\194[\128-\159]", "?")
        io.stderr:write("gpueff: ", text, "\n")
    end
end

local function mention_advice(options)
    local is_quiet = not (os.getenv("GPUEFF_QUIET") or ""):match("^0?$") or count_of(options.quiet)
    if options.type ~= "sbatch" or is_quiet or not options.argv[1] then
        return
    end
    local requests = gpu_requests(options)
    if #requests == 0 or (options.clusters or cluster):lower() ~= cluster then
        return
    end
    local note = read_note(options)
    if note and is_in_old_place(options, requests, note) and is_of_old_size(options, requests, note)
        and is_due(note) then
        show(note)
    end
end

local function succeed()
    return slurm.SUCCESS
end

local sites_pre_submit = slurm_cli_pre_submit or succeed
slurm_cli_setup_defaults = slurm_cli_setup_defaults or succeed
slurm_cli_post_submit = slurm_cli_post_submit or succeed

function slurm_cli_pre_submit(options, offset)
    if os.getenv("GPUEFF_FILTER_PROBE") then -- How `gpueff doctor` learns what Slurm has loaded.
        io.stderr:write(table.concat({"gpueff filter", edition, cluster, python}, "\t"), "\n")
    end
    local result = sites_pre_submit(options, offset)
    if result == slurm.SUCCESS then
        pcall(mention_advice, options)
    end
    return result
end
end
