-- Keeps as text what Typst would read as its own markup, where Pandoc does not escape it.

local blank = { Space = true, SoftBreak = true, LineBreak = true }

local function opens_a_block(text)
  return text:find("^[-+/]$") or text:find("^=+$") or text:find("^%d+%.$")
end

function Inlines(inlines)
  local is_changed = false
  for at, word in ipairs(inlines) do
    if word.t == "Str" then
      local before = at > 1 and inlines[at - 1].t or "LineBreak"
      local starts_line = before == "LineBreak" or before == "SoftBreak"
      -- After #strong[init], ".py" would be a field, and "(x)" an argument.
      local follows_call = not blank[before] and before ~= "Str"
      local continues = follows_call and (word.text:find("^%.[%a_\128-\255]") or word.text:find("^%("))
      if continues or word.text:find("--", 1, true) or starts_line and opens_a_block(word.text) then
        inlines[at] = pandoc.RawInline("typst", '#"' .. word.text:gsub('[\\"]', "\\%0") .. '";')
        is_changed = true
      end
    end
  end
  return is_changed and inlines or nil
end
