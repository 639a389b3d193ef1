-- In the PDF, a table that is wider than the page is set in pieces, each with the first columns.

local page_points = 470

-- Each row as a list with a cell for every column. One that spans columns stands in each.
local function grid(rows)
  local cells = {}
  for y = 1, #rows do
    cells[y] = {}
  end
  for y, row in ipairs(rows) do
    local x = 1
    for _, cell in ipairs(row.cells) do
      while cells[y][x] do
        x = x + 1
      end
      local across, down = cell.col_span, cell.row_span
      cell.col_span, cell.row_span = 1, 1
      for dx = 0, across - 1 do
        for dy = 0, math.min(down - 1, #rows - y) do
          cells[y + dy][x + dx] = dy == 0 and cell or pandoc.Cell({})
        end
      end
    end
  end
  return cells
end

local function points(cell)
  local longest = 0
  local function measure(word)
    for piece in word.text:gsub('^#"(.*)";$', "%1"):gsub("\u{200b}", " "):gmatch("%S+") do
      longest = math.max(longest, utf8.len(piece))
    end
  end
  cell.contents:walk({ Str = measure, RawInline = measure })
  return 12 + 4.6 * math.min(longest, 20)
end

local function rows_of(cells, columns)
  return pandoc.List(cells):map(function(row)
    return pandoc.Row(columns:map(function(x) return row[x] or pandoc.Cell({}) end))
  end)
end

function Table(table)
  local n = #table.colspecs
  if n <= 8 then
    return nil
  end
  local rows = pandoc.List()
  for _, body in ipairs(table:clone().bodies) do
    rows:extend(body.head)
    rows:extend(body.body)
  end
  rows:extend(table:clone().foot.rows)
  local head, body = grid(table:clone().head.rows), grid(rows)
  local widths = {}
  for _, row in ipairs(pandoc.List(head) .. pandoc.List(body)) do
    for x = 1, n do
      widths[x] = math.max(widths[x] or 0, row[x] and points(row[x]) or 0)
    end
  end

  -- pandas leaves the first heading of each column of its index empty.
  local kept, used = pandoc.List({ 1 }), widths[1]
  while #kept < 3 and head[1] and pandoc.utils.stringify(head[1][#kept + 1].contents):match("^%s*$") do
    kept:insert(#kept + 1)
    used = used + widths[#kept]
  end
  local pieces, room = pandoc.List(), 0
  for x = #kept + 1, n do
    if widths[x] > room then
      pieces:insert(kept:clone())
      room = page_points - used
    end
    pieces[#pieces]:insert(x)
    room = room - widths[x]
  end
  if #pieces < 2 then
    return nil
  end
  return pieces:map(function(columns, number)
    local specs = columns:map(function(x) return { table.colspecs[x][1] } end)
    local part = { attr = pandoc.Attr(), head = {}, body = rows_of(body, columns), row_head_columns = 0 }
    local caption = number == 1 and table.caption or pandoc.Caption()
    return pandoc.Table(caption, specs, pandoc.TableHead(rows_of(head, columns)), { part }, pandoc.TableFoot())
  end)
end
