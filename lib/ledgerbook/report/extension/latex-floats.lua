-- For a venue's class, which may have two columns and so no longtable. Each table becomes a
-- tabular, and what is too wide for a column floats across the page.

local tabular = require("tabular")
local column_letters, page_letters
-- By the label of a table, the note that must float with it.
local notes = {}
local most_lines = 45
-- In a column, a picture of this width would be shown at little more than half its size.
local wide_inches = 6

local function raw(text)
  return pandoc.RawInline("latex", text)
end

local function may_be_long(table)
  return not column_letters or table.classes:includes("in-one-column")
end

local function is_wide(table)
  -- Breaking the headings, and a few cells, is better than taking both columns.
  local least, wanted = tabular.measured(table)
  return tabular.sum(least) > column_letters or tabular.sum(wanted) > 1.2 * column_letters
end

-- Returns the table as tabulars of at most so many lines, each with the head.
local function pieces(table, line, lines)
  local _, rows = tabular.rows(table)
  local groups, room = pandoc.List({ pandoc.List() }), lines
  for y, height in ipairs(tabular.heights(rows, tabular.widths(table, line))) do
    if height > room and #groups[#groups] > 0 then
      groups:insert(pandoc.List())
      room = lines
    end
    groups[#groups]:insert(rows[y])
    room = room - height
  end
  return groups:map(function(group)
    local inlines = tabular.tabular(table, group, line)
    inlines:insert(1, raw("\\begin{fitted}\n"))
    inlines:insert(raw("\n\\end{fitted}"))
    return pandoc.Plain(inlines)
  end)
end

local function floating(environment, caption, piece)
  local opening = pandoc.Plain(pandoc.Inlines({ raw(("\\begin{%s}[tbp]\n\\centering\\footnotesize "):format(environment)) }) .. caption)
  return { opening, pandoc.RawBlock("latex", "\\smallskip"), piece, pandoc.RawBlock("latex", ("\\end{%s}"):format(environment)) }
end

local function has_wide_picture(content)
  local inches = 0
  content:walk({
    Image = function(image)
      local _, data = pandoc.mediabag.fetch(image.src)
      local size = pandoc.image.size(data)
      inches = image.attributes.width and inches or math.max(inches, size.width / size.dpi_horz)
    end,
  })
  return inches > wide_inches
end

local function float_in_columns(float, node)
  local whole, tables = pandoc.Blocks({ node }), pandoc.List()
  whole:walk({ Table = function(table) tables:insert(table) end })
  if not column_letters or float.parent_id or tables:find_if(may_be_long) then
    return nil
  end
  local is_across = (tonumber(float.attributes["layout-ncol"]) or 1) > 1 or float.attributes.layout or has_wide_picture(whole)
  is_across = is_across or tables:find_if(is_wide)
  local environment = ({ Figure = "figure", Table = "table" })[float.type]
  if not environment then
    return nil
  end
  environment = environment .. (is_across and "*" or "")
  float.attributes["fig-env"] = environment

  local continued = pandoc.Blocks({})
  local heading = pandoc.Inlines({ raw(("\\%sname~\\ref{%s} (continued)"):format(float.type:lower(), float.identifier)) })
  local as_tabular = function(table)
    local all = pieces(table, is_across and page_letters or column_letters, most_lines)
    for number = 2, #all do
      continued:extend(floating(environment, heading, all[number]))
    end
    return all[1]
  end
  local content = quarto.utils.as_blocks(float.content)
  content = content:walk({ Table = as_tabular })
  -- A cell with several captions has several floats, whose labels are numbered.
  local note = notes[float.identifier] or notes[float.identifier:match("^(.*)%-%d+$") or ""]
  if note then
    content:insert(pandoc.Plain(pandoc.Inlines({ raw("\\smallskip\\footnotesize ") }) .. pandoc.utils.blocks_to_inlines(note)))
  end
  float.content = content
  return pandoc.Blocks({ node }) .. continued
end

-- A table with no label stays in its place if it fits a column, in pieces between which that can break.
local function table_in_columns(table)
  if may_be_long(table) then
    return nil
  end
  local blocks = pandoc.Blocks({})
  local caption = pandoc.utils.blocks_to_inlines(table.caption.long)
  if is_wide(table) then
    for _, piece in ipairs(pieces(table, page_letters, most_lines)) do
      blocks:extend(floating("table*", caption, piece))
    end
    return blocks
  end
  blocks:insert(#caption > 0 and pandoc.Para(caption) or pandoc.Plain({}))
  for _, piece in ipairs(pieces(table, column_letters, most_lines // 3)) do
    blocks:extend({ pandoc.RawBlock("latex", "\\begin{center}"), piece, pandoc.RawBlock("latex", "\\end{center}") })
  end
  return blocks
end

-- Returns the place of the first section with the ledger or supplements, which are set in one column.
local function first_of_one_column(blocks)
  local section = 1
  for at, block in ipairs(blocks) do
    section = block.t == "Header" and block.level == 1 and at or section
    local classes = (block.t == "Div" or block.t == "Header") and block.classes or pandoc.List()
    if classes:includes("ledger") or classes:includes("supplement") or classes:includes("supplementary") then
      return section
    end
  end
  return #blocks + 1
end

local function divide(doc)
  if not doc.meta.letters then
    return nil
  end
  column_letters = tonumber(pandoc.utils.stringify(doc.meta.letters[1]))
  page_letters = tonumber(pandoc.utils.stringify(doc.meta.letters[2]))
  local first = first_of_one_column(doc.blocks)
  for at = 1, first - 1 do
    local block = doc.blocks[at]
    if block.t == "Div" and block.classes:includes("table-note") and block.attributes.of then
      notes[block.attributes.of] = (notes[block.attributes.of] or pandoc.Blocks({})) .. block.content
      doc.blocks[at] = pandoc.Plain({})
    end
  end
  for at = first, #doc.blocks do
    doc.blocks[at] = pandoc.Blocks({ doc.blocks[at] }):walk({
      Table = function(table)
        table.classes:insert("in-one-column")
        return table
      end,
    })[1]
  end
  if first <= #doc.blocks then
    doc.blocks:insert(first, pandoc.RawBlock("latex", "\\onecolumn"))
  end
  return doc
end

return { { Pandoc = divide }, { FloatRefTarget = float_in_columns }, { Table = table_in_columns } }
