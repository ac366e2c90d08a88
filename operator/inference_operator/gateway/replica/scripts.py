"""The Lua scripts of a routed replica's proxy."""

from inference_operator.gateway.replica.names import DESTINATION_HEADER

# With these fields a caller could have a decode engine fetch another prompt's cache, or call any address.
# They are found as keys at any depth. A prompt that mentions one passes, since its quotes are escaped.
REFUSE_TRANSFER_FIELDS = r"""
local FIELDS = { "kv_transfer_params", "ec_transfer_params", "bootstrap_host", "bootstrap_room" }

local function letter(code)
  local character = string.char(tonumber(code, 16))
  return character:find("[%w_]") and character or nil
end

function envoy_on_request(handle)
  -- A WebSocket's body never ends.
  local is_socket = handle:headers():get(":method") == "GET" and handle:headers():get("upgrade")
  local body = not is_socket and handle:body()
  if not body or body:length() == 0 then return end
  local text = body:getBytes(0, body:length())
  -- Engines also read UTF-16 and UTF-32, in which ASCII is padded with zeros.
  if text:find("\0", 1, true) then text = text:gsub("%z+", "") end
  if text:find("\\u00", 1, true) then text = text:gsub("\\u00([5-7]%x)", letter) end
  for _, field in ipairs(FIELDS) do
    local key = '"' .. field .. '"'
    local at = text:find(key, 1, true)
    if at and text:find(key .. "%s*:", at) then
      local message = field .. " is set between the engines. Remove it from the request."
      local answer = '{"error":{"message":"' .. message .. '","type":"invalid_request_error"}}'
      return handle:respond({ [":status"] = "400", ["content-type"] = "application/json" }, answer)
    end
  end
end
"""

# The picker encodes the body anew, which sorts the properties of a JSON schema and rounds a large seed.
KEEP_BODY = """
function envoy_on_request(handle)
  local body = handle:body()
  if body and body:length() > 0 then
    handle:streamInfo():dynamicMetadata():set("request", "body", body:getBytes(0, body:length()))
  end
end
"""
FOLLOW_PICKER = f"""
function envoy_on_request(handle)
  local kept = handle:streamInfo():dynamicMetadata():get("request")
  if kept then
    handle:body(true):setBytes(kept.body)
    handle:headers():replace("content-length", tostring(#kept.body))
  end
  -- A picker can be configured to name several pods, the best first. Envoy understands only one.
  local first = (handle:headers():get("{DESTINATION_HEADER}") or ""):match("^([^,]+),")
  if first then handle:headers():replace("{DESTINATION_HEADER}", first) end
end
"""
