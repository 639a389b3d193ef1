-- Word and LaTeX do not fit columns to their text, so each gets a share of the page.

local latex = quarto.doc.is_format("latex")
local longest_unbroken = 18

local function breakable(word)
  if utf8.len(word.text) <= longest_unbroken then
    return nil
  end
  local pieces = pandoc.Inlines({})
  for piece in word.text:gsub("[._/,]", "%0\n"):gsub(("%w"):rep(longest_unbroken), "%0\n"):gmatch("[^\n]+") do
    pieces:extend({ pandoc.Str(piece), pandoc.RawInline("latex", "\\allowbreak{}") })
  end
  return pieces
end

-- For each column, the letters of its longest word and of its longest cell.
local function measured(table)
  local words, cells = {}, {}
  local rows = pandoc.List(table.head.rows)
  local n_head = #rows
  for _, body in ipairs(table.bodies) do
    rows = rows .. body.head .. body.body
  end
  for y, row in ipairs(rows) do
    for x, cell in ipairs(row.cells) do
      local text = pandoc.utils.stringify(cell.contents:walk({
        RawInline = function(value) return pandoc.Str(value.text:match("^\\ledger%a+%b{}{(.*)}$") or "") end,
      }))
      for word in text:gmatch("[^ ]+") do
        words[x] = math.max(words[x] or 0, math.min(utf8.len(word), longest_unbroken))
      end
      -- A heading may take two lines.
      cells[x] = math.max(cells[x] or 0, utf8.len(text) / (y <= n_head and 2 or 1), words[x] or 0)
    end
  end
  return words, cells
end

function Table(table)
  local words, cells = measured(table)
  local least, wanted, more = 0, 0, {}
  for x = 1, #table.colspecs do
    words[x] = (words[x] or 0) + 3
    more[x] = math.min((cells[x] or 0) + 3 - words[x], 60)
    least, wanted = least + words[x], wanted + more[x]
  end
  -- Word's usual page is narrower.
  local line_letters = latex and 110 or 90
  local share = wanted > 0 and math.min(1, math.max(0, line_letters - least) / wanted) or 0
  local total = math.max(least + share * wanted, line_letters * 0.8)
  for x, column in ipairs(table.colspecs) do
    table.colspecs[x] = { column[1], (words[x] + share * more[x]) / total }
  end
  return latex and table:walk({ Str = breakable }) or table
end
