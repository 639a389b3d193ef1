-- Links each quoted value to its ledger row, and gives the PDF the styles that CSS gives the HTML.

local typst = quarto.doc.is_format("typst")
-- `ledgerbook check` finds the values in the PDF by this colour. Use it for nothing else there.
local value_colour = "#0b5394"
-- Each of these classes calls the function of its name in theme.typ or fit.typ.
local styled = {
  notice = true, ledger = true, status = true, supplement = true,
  ["table-heading"] = true, ["table-note"] = true, ["false-claim"] = true,
}

local function typst_string(text)
  return '"' .. text:gsub('[\\"]', "\\%0") .. '"'
end

-- With places at which a long label may break, since it would print over the next column.
local function breakable(text)
  if #text <= 20 then
    return text
  end
  return (text:gsub("[_/]", "%0\u{200b}"):gsub(("%w"):rep(20), "%0\u{200b}"))
end

-- Typst would turn a label's "--" into a dash, and "-1" into a minus.
function Table(table)
  return typst and table:walk({
    Str = function(word)
      if word.text:find("[-'\"]") or word.text:find("...", 1, true) or #word.text > 20 then
        return pandoc.RawInline("typst", "#" .. typst_string(breakable(word.text)) .. ";")
      end
    end,
  }) or nil
end

function Span(span)
  if typst and styled[span.classes[1]] then
    local name = span.classes:includes("complete") and "complete" or span.classes[1]
    span.content:insert(1, pandoc.RawInline("typst", "#" .. name .. "["))
    span.content:insert(pandoc.RawInline("typst", "];"))
    return span.content
  end
  if not span.classes:includes("ledger-value") then
    return nil
  end
  local row, text = span.attributes.row, pandoc.utils.stringify(span.content)
  if not row then -- The report leaves the ledger out.
    local call = ('#text(fill: rgb("%s"), hyphenate: false, %s);'):format(value_colour, typst_string(text))
    return typst and pandoc.RawInline("typst", call) or nil
  elseif not typst then
    return pandoc.Link(pandoc.Str(text), "#" .. row, span.attributes.title, { class = "ledger-value" })
  end
  -- The semicolon ends the call, which a following "(" or "." would otherwise continue.
  local call = '#link(label("%s"), text(fill: rgb("%s"), hyphenate: false, %s));'
  return pandoc.RawInline("typst", call:format(row, value_colour, typst_string(text)))
end

function Div(div)
  local class = div.classes[1]
  if typst and styled[class] then
    div.content:insert(1, pandoc.RawBlock("typst", "#" .. class .. "["))
    div.content:insert(pandoc.RawBlock("typst", "]"))
    -- The ledger's div carries its column widths. Around a heading, a div would undo `sticky`.
    return class == "ledger" and div or div.content
  end
end

function Pandoc(doc)
  local first, at = doc.blocks:find_if(function(block) return block.identifier == "abstract-text" end)
  if first then
    doc.meta.abstract = pandoc.MetaBlocks(first.content)
    doc.blocks:remove(at)
  end
  return doc
end
