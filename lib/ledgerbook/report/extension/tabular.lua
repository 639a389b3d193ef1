-- Measures a table, and writes it as a tabular with the rules of booktabs.

local M = { longest_unbroken = 18 }
-- The space between two columns, in letters.
local gap = 3

local function raw(text)
  return pandoc.RawInline("latex", text)
end

local function letters(cell)
  return pandoc.utils.stringify(cell.contents:walk({
    RawInline = function(value) return pandoc.Str(value.text:match("^\\ledger%a+%b{}{(.*)}$") or "") end,
  }))
end

-- Returns the rows of the head, and all the others.
function M.rows(tbl)
  local body = pandoc.List()
  for _, each in ipairs(tbl.bodies) do
    body = body .. each.head .. each.body
  end
  return pandoc.List(tbl.head.rows), body .. tbl.foot.rows
end

-- Returns each row as a list of its cells, with their first column `x`. Under a cell that spans rows, there is an empty one.
local function placed(rows, n_columns)
  local covered = {}
  return rows:map(function(row)
    local cells, own, x = pandoc.List(), pandoc.List(row.cells):clone(), 1
    while x <= n_columns do
      local is_covered = (covered[x] or 0) > 0
      local cell = not is_covered and own:remove(1) or pandoc.Cell({})
      cells:insert({ cell = cell, x = x })
      for column = x, x + cell.col_span - 1 do
        covered[column] = is_covered and covered[column] - 1 or cell.row_span - 1
      end
      x = x + cell.col_span
    end
    return cells
  end)
end

-- Returns for each column, in letters, the least width that it needs and the width that it would like.
function M.measured(tbl)
  local head, body = M.rows(tbl)
  local least, wanted = {}, {}
  for x = 1, #tbl.colspecs do
    least[x], wanted[x] = gap, gap
  end
  for y, row in ipairs(placed(head .. body, #tbl.colspecs)) do
    for _, each in ipairs(row:filter(function(each) return each.cell.col_span == 1 end)) do
      local x, text = each.x, letters(each.cell)
      for word in text:gmatch("[^ ]+") do
        least[x] = math.max(least[x], math.min(utf8.len(word), M.longest_unbroken) + gap)
      end
      -- A heading may take two lines.
      wanted[x] = math.max(wanted[x], utf8.len(text) / (y <= #head and 2 or 1) + gap, least[x])
    end
  end
  return least, wanted
end

function M.sum(numbers)
  local total = 0
  for _, number in ipairs(numbers) do
    total = total + number
  end
  return total
end

-- Returns the width of each column in a line of so many letters. Together they may need more.
function M.widths(tbl, line)
  local least, wanted = M.measured(tbl)
  local more = pandoc.List(wanted):map(function(width, x) return math.min(width - least[x], 60) end)
  local share = M.sum(more) > 0 and math.min(1, math.max(0, line - M.sum(least)) / M.sum(more)) or 0
  return more:map(function(extra, x) return least[x] + share * extra end)
end

-- Returns how many lines each row takes in columns of those widths.
function M.heights(rows, widths)
  return placed(rows, #widths):map(function(row)
    local lines = 1
    for _, each in ipairs(row) do
      lines = math.max(lines, math.ceil(utf8.len(letters(each.cell)) / math.max(1, widths[each.x] - gap) / each.cell.col_span))
    end
    return lines
  end)
end

local function longest_cells(tbl)
  local head, body = M.rows(tbl)
  local longest = pandoc.List(tbl.colspecs):map(function() return gap end)
  for _, row in ipairs(placed(head .. body, #longest)) do
    for _, each in ipairs(row:filter(function(each) return each.cell.col_span == 1 end)) do
      longest[each.x] = math.max(longest[each.x], utf8.len(letters(each.cell)) + gap)
    end
  end
  return longest
end

-- Returns the width of the table, in letters, if no cell is broken.
function M.natural_width(tbl)
  return M.sum(longest_cells(tbl))
end

-- pandas leaves it to a style sheet to set numbers flush right.
local function side_of(tbl, x)
  local _, body = M.rows(tbl)
  local function is_text(row)
    local own = row:find_if(function(each) return each.x == x end)
    local text = own and letters(own.cell):gsub("−", "-") or ""
    return not (text:find("^[%d.,e%%+%- ]*$") or text == "NaN")
  end
  local side = tbl.colspecs[x][1]
  return side == "AlignDefault" and x > 1 and not placed(body, #tbl.colspecs):find_if(is_text) and "AlignRight" or side
end

local sides = { AlignRight = { "r", "\\raggedleft " }, AlignCenter = { "c", "\\centering " } }

local function row_of(cells, columns)
  local inlines = pandoc.Inlines({})
  for number, each in ipairs(cells) do
    local content = pandoc.utils.blocks_to_inlines(each.cell.contents, { pandoc.Space() })
      :walk({ LineBreak = pandoc.Space, SoftBreak = pandoc.Space })
    local opening, closing = columns[each.x].opening, ""
    if each.cell.col_span > 1 then
      opening, closing = ("\\multicolumn{%d}{c}{"):format(each.cell.col_span), "}"
    elseif number == 1 and pandoc.utils.stringify(content):find("^%*") then
      opening = opening .. "{}" -- It would belong to the end of the row above.
    end
    inlines:extend({ raw((number > 1 and " & " or "") .. opening), table.unpack(content) })
    inlines:insert(raw(closing))
  end
  inlines:insert(raw(columns[#columns].opening == "" and " \\\\\n" or " \\tabularnewline\n"))
  return inlines
end

-- Returns the tabular of those rows of the table, for a line of so many letters. `foot` is LaTeX.
function M.tabular(tbl, rows, line, foot)
  local longest, widths = longest_cells(tbl), M.widths(tbl, line)
  local columns = pandoc.List(tbl.colspecs):map(function(_, x)
    local letter, switch = table.unpack(sides[side_of(tbl, x)] or { "l", "\\raggedright " })
    if M.sum(longest) <= line or longest[x] <= widths[x] then
      return { kind = letter, opening = "" }
    end
    return { kind = ("p{%.1fem}"):format((widths[x] - gap + 1) / 2), opening = switch }
  end)
  local kinds = columns:map(function(column) return column.kind end)
  local inlines = pandoc.Inlines({ raw("\\begin{tabular}{" .. table.concat(kinds) .. "}\n\\toprule\n") })
  local head = M.rows(tbl)
  for y, cells in ipairs(placed(head .. rows, #columns)) do
    inlines:extend(row_of(cells, columns))
    inlines:insert(raw(y == #head and "\\midrule\n" or ""))
  end
  inlines:insert(raw("\\bottomrule\n" .. (foot or "") .. "\\end{tabular}"))
  return inlines
end

return M
