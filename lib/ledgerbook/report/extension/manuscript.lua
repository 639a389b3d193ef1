-- For Word and LaTeX. Each value is marked with its key, by which the audit reads it back.

local latex = quarto.doc.is_format("latex")
local n_marks = 0
local named_signs = {
  ["\\"] = "backslash", ["~"] = "asciitilde", ["^"] = "asciicircum", ["<"] = "less", [">"] = "greater",
  ["|"] = "bar", ["'"] = "quotesingle", ['"'] = "quotedbl", ["`"] = "asciigrave",
}

local function latex_text(text)
  return (text:gsub("[\\~^<>|'\"`#$%%&_{}%-%[%]]", function(sign)
    if named_signs[sign] then
      return "\\text" .. named_signs[sign] .. "{}"
    end
    return sign:find("[%-%[%]]") and "{" .. sign .. "}" or "\\" .. sign
  end))
end

-- `kind` is "value" or "row".
local function marked(kind, key, span)
  local text = pandoc.utils.stringify(span.content)
  if latex then
    return pandoc.RawInline("latex", ("\\ledger%s{%s}{%s}"):format(kind, key, latex_text(text)))
  end
  n_marks = n_marks + 1
  local name = ("%s_%s_%d"):format(kind, pandoc.utils.sha1(key):sub(1, 16), n_marks)
  return pandoc.Span(pandoc.Str(text), { id = name })
end

function Span(span)
  if span.classes:includes("ledger-value") then
    return marked("value", (span.attributes.row or span.attributes.unlisted):gsub("^value%-", ""), span)
  elseif span.classes:includes("ledger-row") then
    return marked("row", span.attributes.key, span)
  elseif span.classes:includes("status") then
    return pandoc.Emph(pandoc.Inlines("(") .. span.content .. pandoc.Inlines(")"))
  end
end

-- TeX cannot measure a line of thousands of letters.
function CodeBlock(code)
  code.text = latex and code.text:gsub(("[^\n]"):rep(500) .. "[\128-\191]*", "%0\n") or code.text
  return code
end

-- An <svg> that is written out in HTML is no file, which LaTeX would need.
function Image(image)
  if latex and image.src:find("^data:") then
    return pandoc.Emph("A drawing is in the HTML version.")
  end
end

function Div(div)
  if div.classes:includes("notice") then
    return pandoc.BlockQuote(div.content)
  elseif latex and div.classes:includes("supplement") then
    -- Its heading stays with its picture, or with the first rows of its table.
    local opening, closing = "\\Needspace*{10\\baselineskip}", ""
    div:walk({
      Image = function() opening, closing = "\\medskip\\noindent\\begin{minipage}{\\linewidth}", "\\end{minipage}" end,
    })
    div.content:insert(1, pandoc.RawBlock("latex", opening))
    div.content:insert(pandoc.RawBlock("latex", closing))
    return div
  elseif not latex and (div.attributes.layout or div.attributes["layout-ncol"] or div.attributes["layout-nrow"]) then
    -- Between two floats Quarto puts an empty paragraph, which would take a panel's place.
    div.content = div.content:map(function(block) return block.t == "Div" and pandoc.Div({ block }) or block end)
    return div
  end
end
