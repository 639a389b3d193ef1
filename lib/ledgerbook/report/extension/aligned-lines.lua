-- Quarto gives a formula one number, so the library makes a formula of each line of an `align`.
-- Once those have their numbers, this lines them up again.

local function raw(text)
  return pandoc.RawInline(FORMAT, text)
end

-- Returns each line's TeX, with the macros before it, the number after it and its label.
local function lines_in(inlines)
  local lines = pandoc.List()
  for _, inline in ipairs(inlines) do
    local formula = inline.t == "Span" and inline.content[1] or inline
    local macros, tex, number = (formula.text or ""):match("^(.-)\\begin{aligned}(.*)\\end{aligned}(.-)$")
    if tex then
      lines:insert({ macros = macros, tex = tex, number = number, label = inline.t == "Span" and inline.identifier })
    end
  end
  return lines
end

local function for_latex(inlines)
  local rows = lines_in(inlines):map(function(line)
    local macros = line.macros:gsub("\\newcommand", "\\providecommand")
    return line.tex:gsub("^", macros):gsub("&", function() return "&" .. macros end) .. (line.label and "\\label{" .. line.label .. "}" or "\\nonumber")
  end)
  return { raw("\\begin{align}\n" .. table.concat(rows, " \\\\\n") .. "\n\\end{align}") }
end

-- Returns the line's columns. An escaped &, and those of an environment within it, part none.
local function columns_of(tex)
  local function held(inner) return (inner:gsub("&", "\1")) end
  local columns = pandoc.List()
  for column in (tex:gsub("\\begin{.-\\end{.-}", held):gsub("\\.", held) .. "&"):gmatch("(.-)&") do
    columns:insert((column:gsub("\1", "&")))
  end
  return columns
end

local function typst_of(tex)
  local formula = pandoc.Math("InlineMath", tex .. "{}")
  return pandoc.write(pandoc.Pandoc({ pandoc.Plain(formula) }), "typst", { wrap_text = "none" })
end

-- Each line stays an equation of Typst's, and is moved by the function of fit.typ.
local function for_typst(inlines)
  -- A relation keeps its space only if something stands before it.
  inlines = inlines:walk({
    Math = function(formula)
      formula.text = formula.text:gsub("\\begin{aligned}%s*&", "\\begin{aligned}\\phantom{.}&", 1)
      return formula
    end,
  })
  local sides = lines_in(inlines):map(function(line)
    local columns = columns_of(line.tex)
    return ("(%s, %s),"):format(typst_of(line.macros .. columns[1]), typst_of(line.macros .. table.concat(columns, " ")))
  end)
  local moved, number = pandoc.Inlines({}), 0
  for _, inline in ipairs(inlines) do
    if inline.t == "Math" then
      local written = pandoc.write(pandoc.Pandoc({ pandoc.Plain(inline) }), "typst", { wrap_text = "none" })
      inline = raw(("$ #aligned-line((%s), %d) %s"):format(table.concat(sides), number, written:sub(2)))
      number = number + 1
    end
    moved:insert(inline)
  end
  return moved
end

local function with_numbers_beside(inlines)
  local lines = lines_in(inlines)
  local macros, rows, n_columns = "", pandoc.List(), 0
  for _, line in ipairs(lines) do
    line.n_columns = #columns_of(line.tex)
    n_columns = math.max(n_columns, line.n_columns)
  end
  for _, line in ipairs(lines) do
    macros = macros .. line.macros
    rows:insert(line.tex .. ("&"):rep(n_columns - line.n_columns + 1) .. line.number)
  end
  local whole = pandoc.Math("DisplayMath", macros .. "\\begin{aligned}" .. table.concat(rows, "\\\\") .. "\\end{aligned}")
  for _, line in ipairs(lines) do
    whole = line.label and pandoc.Span({ whole }, { id = line.label }) or whole
  end
  return { whole }
end

local function is_end(inline)
  return inline.t == "Span" and inline.classes:includes("aligned-lines")
end

function Inlines(inlines)
  if not inlines:find_if(is_end) then
    return nil
  end
  local join = ({ latex = for_latex, typst = for_typst })[FORMAT] or with_numbers_beside
  local done, lines = pandoc.Inlines({}), nil
  for _, inline in ipairs(inlines) do
    if is_end(inline) then
      done:extend(lines and join(lines) or {})
      lines = not lines and pandoc.Inlines({}) or nil
    else
      (lines or done):insert(inline)
    end
  end
  return done
end
