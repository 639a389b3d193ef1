-- A script for `pandoc lua`. It turns the Markdown of each labelled table into a tabular.

local tabular = dofile(pandoc.path.join({ pandoc.path.directory(arg[0]), "tabular.lua" }))
local question = pandoc.json.decode(io.read("a"), false)
local page_letters = 100

local function content(inline)
  return inline.content
end

-- The tabular needs no package but booktabs.
local plain = {
  Link = content,
  Strikeout = content,
  Underline = content,
  Image = function(image) return image.caption end,
  Note = function(note)
    return pandoc.Inlines(" (") .. pandoc.utils.blocks_to_inlines(note.content) .. pandoc.Inlines(")")
  end,
  Cite = function(cite)
    local keys = cite.citations:map(function(citation) return citation.id end)
    local command = keys[1]:find("^[fF]ig%-") or keys[1]:find("^[tT]bl%-") or keys[1]:find("^[sS]ec%-")
    return pandoc.RawInline("latex", (command and "\\ref{%s}" or "\\cite{%s}"):format(table.concat(keys, ",")))
  end,
  Span = function(span)
    local row = span.attributes.row or span.attributes.unlisted
    local marks = row and question.marks[row:gsub("^value%-", "")]
    return marks and span.content .. pandoc.Inlines(" [" .. marks .. "]") or span.content
  end,
}

local function tables_in(markdown, label)
  local blocks = pandoc.read(markdown, question.reader).blocks:walk({
    RawBlock = function(html) return html.format == "html" and pandoc.read(html.text, "html").blocks or nil end,
  })
  -- Prose may have other tables beside this one.
  local function own(element)
    blocks = element.identifier == label and pandoc.Blocks({ element }) or blocks
  end
  local whole = blocks
  whole:walk({ Div = own, Table = own })
  local tables, notes = pandoc.List(), pandoc.List()
  blocks:walk(plain):walk({
    Table = function(tbl) tables:insert(tbl) end,
    Div = function(div)
      notes:extend(div.classes:includes("table-note") and { pandoc.utils.stringify(div) } or {})
    end,
  })
  return tables, notes
end

local function latex(inlines)
  return pandoc.write(pandoc.Pandoc({ pandoc.Plain(inlines) }), "latex", { wrap_text = "none" })
end

-- Returns the notes as rows under the last rule, in lines that do not widen the table.
local function foot(tbl, notes)
  local width = math.max(45, math.min(tabular.natural_width(tbl), page_letters))
  local rows = pandoc.List()
  for _, note in ipairs(notes) do
    local broken = pandoc.layout.render(pandoc.layout.concat(pandoc.List(note:gmatch("%S+")), pandoc.layout.space), width)
    for line in broken:gmatch("[^\n]+") do
      local text = latex(pandoc.Inlines(line)):gsub("\n$", "")
      rows:insert(("\\multicolumn{%d}{l}{\\footnotesize %s} \\\\\n"):format(#tbl.colspecs, text))
    end
  end
  return table.concat(rows)
end

local answer = {}
for _, each in ipairs(question.tables) do
  local tables, notes = tables_in(each.markdown, each.label)
  notes:extend(each.marks ~= "" and { "[" .. each.marks .. "]" } or {})
  answer[each.label] = table.concat(tables:map(function(tbl, number)
    local _, rows = tabular.rows(tbl)
    return (latex(tabular.tabular(tbl, rows, page_letters, number == #tables and foot(tbl, notes) or "")):gsub("\n$", ""))
  end), "\\par\\medskip\n")
end
print(pandoc.json.encode(answer))
