-- Runs before Quarto's own filters. It carries into every format what a notebook shows in Jupyter.

local typst = quarto.doc.is_format("typst")
local web = quarto.doc.is_format("html")
local place = -1

-- The library reads this file, and names the cell that each place stands for.
local function fault(text)
  local file = assert(io.open("faults.jsonl", "a"))
  file:write(quarto.json.encode({ place = place, text = text }), "\n")
  file:close()
end

local function is_html(element)
  return (element.t == "RawBlock" or element.t == "RawInline") and element.format == "html"
end

-- Pandoc would print the TeX of a formula that it cannot convert, and only warn.
local function check_formula(formula)
  local written = pandoc.write(pandoc.Pandoc({ pandoc.Plain(formula) }), "html", { html_math_method = "mathml" })
  if not written:find("<math", 1, true) then
    fault(("the formula `%s` cannot be typeset. Write it with the commands of amsmath."):format(formula.text))
    return pandoc.Code(formula.text, { shortcodes = "false" })
  end
end

-- The library has put this sign wherever Quarto would have read the code as its own syntax.
local function literal(code)
  if code.text:find("\u{e004}", 1, true) then
    code.text = code.text:gsub("\u{e004}", "")
    code.attributes.shortcodes = "false"
    return code
  end
end

-- A browser needs none within a page, and Typst does.
local function with_namespace(svg)
  return not svg:find("xmlns=") and '<svg xmlns="http://www.w3.org/2000/svg"' .. svg:sub(5) or nil
end

-- Quarto drops HTML from the other formats. So Pandoc reads it, with a stand-in for all that lies between tags.
local function read_html(elements, tag)
  local pieces = {}
  for at, element in ipairs(elements) do
    pieces[at] = is_html(element) and element.text or ('<%s data-held="%d">x</%s>'):format(tag, at, tag)
  end
  local html = table.concat(pieces)
    :gsub("<video", "<i>A video is in the HTML version.</i>%0")
    :gsub("<audio", "<i>A sound is in the HTML version.</i>%0")
    :gsub("Your browser does not support the %S+ element%.", "")
    :gsub("<svg[^>]*>", with_namespace)
    :gsub("<(/?)summary[^>]*>", "<%1div>")
    :gsub("<(/?)center>", "<%1div>")
  local unused = {}
  for at, element in ipairs(elements) do
    unused[at] = not is_html(element) or nil
  end
  local function held(holder)
    local at = tonumber(holder.attributes.held)
    if at then
      unused[at] = nil
      return elements[at]
    end
  end
  local blocks = pandoc.read(html, "html").blocks:walk({
    Span = held,
    Div = held,
    Header = function(heading)
      heading.classes:extend({ "unnumbered", "unlisted" })
      return heading
    end,
  })
  -- Pandoc reads <pre> and <code> as mere text. Then the words count for more than their tags.
  return next(unused) == nil and blocks or nil
end

local function is_for_quarto(block)
  return block.t == "RawBlock" and block.text:find("<table.*</table>")
end

local html_for_print = {
  Inlines = function(inlines)
    local blocks = inlines:find_if(is_html) and read_html(inlines, "span")
    return blocks and pandoc.utils.blocks_to_inlines(blocks, { pandoc.LineBreak() }) or nil
  end,
  Blocks = function(blocks)
    if blocks:find_if(is_html) and not blocks:find_if(is_for_quarto) then
      return read_html(blocks, "div")
    elseif blocks:find_if(is_html) then
      return blocks:map(function(block)
        local around = is_html(block) and block.text:gsub("<style.-</style>", ""):gsub("<table.-</table>", "")
        local has_words = around and around:gsub("<[^>]*>", ""):find("%S")
        return has_words and pandoc.Div(pandoc.read(block.text, "html").blocks) or block
      end)
    end
  end,
}

-- Highlighted code is most of a page's elements, and Quarto's later stages would read each again.
-- So it waits in a file, and the library puts it in at the end.
local function set_aside(code)
  local is_annotated = code.text:find("# <%d+>")
  if not web or is_annotated or not code.classes:includes("cell-code") then
    return code
  end
  local written = pandoc.write(pandoc.Pandoc({ pandoc.CodeBlock(code.text, { class = "python" }) }), "html")
  local lines = written:match("<code[^>]*>(.*)</code>"):gsub('<span%s+id="cb[^>]*><a%s[^>]*>', "<span><a>")
  code.text = "stitched_code_" .. pandoc.utils.sha1(lines)
  local file = assert(io.open("_stitched/" .. code.text .. ".html", "w"))
  file:write(lines)
  file:close()
  return code
end

local both = {
  Math = check_formula,
  Code = literal,
  CodeBlock = function(code)
    return set_aside(literal(code) or code)
  end,
  Link = function(link)
    return (link.target == "#" or link.target == "") and link.content or nil
  end,
  Image = function(image)
    -- With both, a picture that is made narrower would lose its proportions.
    if image.attributes.width then
      image.attributes.height = nil
    end
    if web then
      -- The library embeds it, which is quicker. By then, Quarto has cleared its own folder.
      local moved = "_stitched/" .. pandoc.path.filename(image.src)
      assert(image.src == moved or os.rename(image.src, moved))
      image.src, image.attributes.external = moved, "1"
    end
    return image
  end,
}

local spans_for_print = {
  Span = function(span)
    if span.classes:includes("left-out") then
      return pandoc.Emph(span.content)
    elseif typst and span.identifier ~= "" and #span.content == 0 then
      return pandoc.RawInline("typst", ('#metadata(none)#label("%s");'):format(span.identifier))
    end
  end,
}

-- Quarto passes CSS on to Typst, which knows a weight only by its name or as a number.
local function with_known_weights(style)
  return (style:gsub("font%-weight%s*:%s*([%w-]+)", function(weight)
    local is_bold = weight:lower():find("^bold") or (tonumber(weight) or 0) >= 600
    return "font-weight:" .. (is_bold and "bold" or "normal")
  end))
end

local function without_styles(html)
  return (html:gsub("<style.-</style>", ""):gsub("<(%a%w*)(%s[^>]*)>", function(name, attributes)
    local kept = {}
    for _, attribute in ipairs({ "src", "href", "id", "colspan", "rowspan" }) do
      kept[#kept + 1] = attributes:match("%s" .. attribute .. '="[^"]*"')
    end
    return "<" .. name .. table.concat(kept) .. ">"
  end))
end

local function as_text(html)
  local text = html:gsub("<style.-</style>", ""):gsub("%s+", " "):gsub("</t[dh]>", "  ")
  text = text:gsub("</tr>", "\n"):gsub("<br[^>]*>", "\n"):gsub("<[^>]*>", ""):gsub("\n +", "\n")
  return (text:gsub("&%#?%w+;", function(entity)
    return pandoc.utils.stringify(pandoc.read(entity, "html"))
  end))
end

-- Where Typst has rejected a place, the library has it set again: first without its styles (1),
-- and then with its HTML, its formulas and its pictures as mere text (2).
local function simplified(level)
  local function styled(element)
    local style = element.attributes.style
    element.attributes.style = style and level == 0 and with_known_weights(style) or nil
    return style and element or nil
  end
  local function raw(element)
    if not is_html(element) then
      return nil
    elseif level < 2 then
      element.text = level == 0 and with_known_weights(element.text) or without_styles(element.text)
      return element
    end
    local text = as_text(element.text)
    return text:find("%S") and (element.t == "RawBlock" and pandoc.CodeBlock or pandoc.Str)(text) or {}
  end
  local filter = { Span = styled, Div = styled, RawBlock = raw, RawInline = raw }
  if level == 2 then
    filter.Math = function(formula) return pandoc.Code(formula.text, { shortcodes = "false" }) end
    filter.Image = function() return pandoc.Emph("A picture is in the HTML version.") end
  end
  return filter
end

local function read_levels()
  local file = assert(io.open("simplified.json"))
  local levels = quarto.json.decode(file:read("a"))
  file:close()
  return levels
end

function Pandoc(doc)
  local levels = read_levels()
  local done, pending = pandoc.Blocks({}), pandoc.Blocks({})
  local function finish_place()
    if typst then
      pending = pending:walk(simplified(levels[tostring(place)] or 0))
    end
    if not web then
      pending = pending:walk(html_for_print):walk(spans_for_print)
    end
    done:extend(pending:walk(both))
    pending = pandoc.Blocks({})
  end
  for _, block in ipairs(doc.blocks) do
    local number = is_html(block) and block.text:match("^<!%-%- place (%d+) %-%->$")
    if number then
      finish_place()
      place = tonumber(number)
      if typst then
        done:insert(pandoc.RawBlock("typst", "// place " .. number))
      end
    else
      pending:insert(block)
    end
  end
  finish_place()
  doc.blocks = done
  return doc
end
