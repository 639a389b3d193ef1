-- Word and LaTeX do not fit columns to their text, so each gets a share of the page.

local tabular = require("tabular")
local latex = quarto.doc.is_format("latex")
-- The letters in a line. Word's usual page is narrower.
local line = latex and 110 or 90

local function breakable(word)
  if utf8.len(word.text) <= tabular.longest_unbroken then
    return nil
  end
  local pieces = pandoc.Inlines({})
  for piece in word.text:gsub("[._/,]", "%0\n"):gsub(("%w"):rep(tabular.longest_unbroken), "%0\n"):gmatch("[^\n]+") do
    pieces:extend({ pandoc.Str(piece), pandoc.RawInline("latex", "\\allowbreak{}") })
  end
  return pieces
end

local function read_line(meta)
  line = meta.letters and tonumber(pandoc.utils.stringify(meta.letters[2])) or line
end

local function with_widths(table)
  local widths = tabular.widths(table, line)
  local total = math.max(tabular.sum(widths), line * 0.8)
  for x, column in ipairs(table.colspecs) do
    table.colspecs[x] = { column[1], widths[x] / total }
  end
  return latex and table:walk({ Str = breakable }) or table
end

return { { Meta = read_line }, { Table = with_widths } }
