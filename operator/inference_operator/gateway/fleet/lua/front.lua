-- Admits a request and names its route. envoy/scripts.py puts MAX_REQUEST_BYTES, HEAP_FOR_LARGE_REQUESTS,
-- PEER_TOKEN, SERVICES, body.lua and answer.lua before it.

local CHAT = { schema = "OpenAI", conversation = "messages", usage_on_request = true }
local MESSAGES = { schema = "Anthropic", conversation = "messages" }
local OPENAI = { schema = "OpenAI" }
-- No other path reaches an endpoint, so an engine's metrics and administration stay out of reach.
local OPERATIONS = {
  ["/v1/chat/completions"] = CHAT,
  ["/v1/completions"] = { schema = "OpenAI", conversation = "prompt", usage_on_request = true },
  ["/v1/responses"] = { schema = "OpenAI", conversation = "input" },
  ["/v1/messages"] = MESSAGES,
  ["/v1/messages/count_tokens"] = MESSAGES,
  ["/v1/embeddings"] = OPENAI,
  ["/v1/moderations"] = OPENAI,
  ["/v1/audio/speech"] = OPENAI,
  ["/v1/audio/transcriptions"] = OPENAI,
  ["/v1/audio/translations"] = OPENAI,
  ["/v1/images/generations"] = OPENAI,
  ["/v1/images/edits"] = OPENAI,
  ["/v1/rerank"] = OPENAI,
  ["/v2/rerank"] = OPENAI,
  ["/rerank"] = OPENAI,
  ["/v1/score"] = OPENAI,
  ["/score"] = OPENAI,
  ["/tokenize"] = OPENAI,
  ["/detokenize"] = OPENAI,
}
-- A first turn shorter than this has nothing worth caching, and many callers send the very same one.
local SHORT_OPENING_BYTES = 512
local LARGE_REQUEST_BYTES = 256 * 1024
local PEER_TIMEOUT_MS, ADMIN_TIMEOUT_MS = 2000, 250

-- Neither of these returns: Envoy ends the script once it has answered.
local function reply(handle, status, json)
  handle:respond({ [":status"] = status, ["content-type"] = "application/json" }, json)
end

local function refuse(handle, status, message, code)
  reply(handle, status, Answer.error(status, message, code))
end

local function opens(namespaces, model)
  return namespaces == "*" or ("," .. namespaces .. ","):find("," .. model:match("^[^/]*") .. ",", 1, true)
end

-- Returns the service's entry. Another team's model is refused alike whether or not it exists.
local function authorize(handle, namespaces, model)
  local well_formed = model:find("^[%w-]+/[%w.-]+$")
  if well_formed and not opens(namespaces, model) then
    refuse(handle, "403", "This API key does not open the model " .. model .. ".")
  end
  local service = well_formed and SERVICES[model]
  if not service then
    local message = "The model " .. model:sub(1, 320) .. " does not exist. /v1/models lists those that do."
    refuse(handle, "404", message, "model_not_found")
  end
  handle:headers():replace("x-modelplane-service", model)
  return service
end

-- Asks the proxy that has this caller's bucket. If that one has just failed, the request is admitted.
local function enforce_limit(handle, caller)
  local answer = handle:httpCall("limits", {
    [":method"] = "GET",
    [":path"] = "/",
    [":authority"] = "limits",
    ["x-modelplane-peer"] = PEER_TOKEN,
    ["x-modelplane-service"] = handle:headers():get("x-modelplane-service"),
    ["x-modelplane-caller"] = caller,
  }, nil, PEER_TIMEOUT_MS)
  if answer[":status"] == "429" then refuse(handle, "429") end
end

-- Refuses a large request if memory is short. If Envoy is too busy to say, the request is admitted.
local function ensure_room(handle)
  local question = { [":method"] = "GET", [":path"] = "/memory", [":authority"] = "admin" }
  local _, answer = handle:httpCall("admin", question, nil, ADMIN_TIMEOUT_MS)
  local allocated = answer and answer:match('"allocated":%s*"(%d+)"')
  if allocated and tonumber(allocated) > HEAP_FOR_LARGE_REQUESTS then
    refuse(handle, "503", "The gateway is short of memory for a request of this size.")
  end
end

local function model_object(name)
  return string.format('{"id":"%s","object":"model","created":0,"owned_by":"%s"}', name, name:match("^[^/]*"))
end

local function list_models(handle, namespaces, only)
  local models = {}
  for name in pairs(SERVICES) do
    if opens(namespaces, name) and name == (only or name) then
      models[#models + 1] = model_object(name)
    end
  end
  table.sort(models)
  reply(handle, "200", '{"object":"list","data":[' .. table.concat(models, ",") .. "]}")
end

-- Returns the path within the API, and the model if the path starts with /<namespace>/<service>.
local function split_path(path)
  if OPERATIONS[path] or path == "/v1/models" or path:find("^/v1/models/") then return path, nil end
  local anthropic = path:match("^/anthropic(/v1/.*)$")
  if OPERATIONS[anthropic] == MESSAGES or anthropic == "/v1/models" then return anthropic, nil end
  local model, rest = path:match("^/([^/]+/[^/]+)(/.*)$")
  return rest or path, model
end

local function read_body(handle)
  if tonumber(handle:headers():get("content-length") or 0) > MAX_REQUEST_BYTES then refuse(handle, "413") end
  local body = handle:body()
  if body and body:length() > MAX_REQUEST_BYTES then refuse(handle, "413") end
  return body and body:getBytes(0, body:length()) or ""
end

-- Both parsers return the body's `text`, its `members`, the `model`'s name and the `format` to write one in.
-- A body that names no model gets the path's, so that hop.lua always has one to replace.
local function parse_json(handle, text, path_model)
  local members = Body.members(text, Body.start(text))
  if not members then refuse(handle, "400", "The body must be a JSON object.") end
  if path_model and not members.model then
    return parse_json(handle, Body.edit(text, Body.insertion(text, Body.start(text), '"model":"' .. path_model .. '"')))
  end
  local model = members.model and Body.string_at(text, members.model)
  return { text = text, members = members, model = model, format = "json" }
end

local function parse_form(text, boundary, path_model)
  local span = Body.form_model(text, boundary)
  if path_model and not span then
    local part = '\r\nContent-Disposition: form-data; name="model"\r\n\r\n' .. path_model .. "\r\n"
    return parse_form("--" .. boundary .. part .. text, boundary)
  end
  local model = span and text:sub(span.first, math.min(span.last, span.first + 1024))
  return { text = text, members = { model = span }, model = model, format = "text" }
end

local function parse(handle, text, path_model)
  local content_type = handle:headers():get("content-type") or ""
  local boundary = content_type:match('^multipart/form%-data;.-boundary="?([^";]+)')
  if boundary and #boundary > 70 then refuse(handle, "400", "The form's boundary is too long.") end
  local request = boundary and parse_form(text, boundary, path_model) or parse_json(handle, text, path_model)
  if not request.members.model or not (request.model or path_model) then
    refuse(handle, "400", "The body must name a model, as <namespace>/<service>.")
  end
  if request.members.model.repeated then refuse(handle, "400", "The body names a model more than once.") end
  return request
end

local function hash_conversation(handle, request, operation, service)
  local conversation = service.hash and request.members[operation.conversation]
  if not conversation then return end
  local opening, continued = Body.opening(request.text, conversation)
  if not opening then return end
  -- Hashing such openings would send them all one way, whatever a canary's weight.
  if service.split and not continued and opening.last - opening.first < SHORT_OPENING_BYTES then return end
  handle:headers():replace("x-modelplane-hash", Body.hash(request.text, opening))
end

local function ask_for_usage(handle, request, operation)
  local streams = operation.usage_on_request and Body.is_true(request.text, request.members.stream)
  local edit = streams and Body.usage_edit(request.text, request.members)
  if not edit then return end
  request.text = Body.edit(request.text, edit)
  local model, growth = request.members.model, #edit.text - (edit.last - edit.first + 1)
  if edit.first <= model.first then model.first, model.last = model.first + growth, model.last + growth end
  handle:streamInfo():dynamicMetadata():set("request", "hide_usage", true)
end

function envoy_on_request(handle)
  local headers = handle:headers()
  local namespaces, caller = headers:get("x-modelplane-key"):match("^([^|]*)|(.*)$")
  headers:remove("x-modelplane-key")
  headers:replace("x-modelplane-caller", caller)

  local full_path, query = headers:get(":path"):match("^([^?]*)(.*)$")
  local path, path_model = split_path(full_path)
  local operation, method = OPERATIONS[path], headers:get(":method")
  local asked_about = method == "GET" and path:match("^/v1/models/(.+)$")
  if not (operation or asked_about or method == "GET" and path == "/v1/models") then
    refuse(handle, "404", "The gateway serves only inference paths, such as /v1/chat/completions.")
  end
  local service = path_model and authorize(handle, namespaces, path_model)
  if asked_about then
    local model = path_model or asked_about:gsub("%%2[Ff]", "/")
    authorize(handle, namespaces, model)
    reply(handle, "200", model_object(model))
  end
  if not operation then list_models(handle, namespaces, path_model) end
  if method ~= "POST" then refuse(handle, "405", path .. " takes only POST.") end

  local original = read_body(handle)
  local request = parse(handle, original, path_model)
  service = service or authorize(handle, namespaces, request.model)
  if not service[operation.schema] then
    refuse(handle, "400", "No endpoint of this model speaks " .. operation.schema .. "'s API.")
  end
  if #original > LARGE_REQUEST_BYTES then ensure_room(handle) end
  if service.limited then enforce_limit(handle, caller) end
  hash_conversation(handle, request, operation, service)
  ask_for_usage(handle, request, operation)

  headers = handle:headers()
  if request.text ~= original then headers:replace("content-length", handle:body():setBytes(request.text)) end
  local model = request.members.model
  headers:replace("x-modelplane-model-at", string.format("%s %d %d", request.format, model.first, model.last))
  headers:replace(":path", path .. query)
  headers:replace("x-modelplane-route", service[operation.schema])
end

function envoy_on_response(handle)
  local status, content_type = handle:headers():get(":status"), handle:headers():get("content-type") or ""
  if status >= "400" then
    Answer.reshape_error(handle, status, content_type)
  elseif content_type:find("event-stream", 1, true) then
    local request = handle:streamInfo():dynamicMetadata():get("request")
    Answer.read_usage(handle, request ~= nil and request.hide_usage)
  elseif content_type:find("json", 1, true) then
    Answer.read_usage(handle, false)
  end
end
