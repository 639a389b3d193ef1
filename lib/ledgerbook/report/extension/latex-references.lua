-- Quarto has BibTeX's references printed last, under a heading of their own. They belong where the report has its list.

local function has_list(block)
  return block.t == "Div" and block.identifier == "refs"
end

function Pandoc(doc)
  local _, at = doc.blocks:find_if(has_list)
  if not (at and doc.meta.bibliography and quarto.doc.cite_method() == "natbib") then
    return nil
  end
  local files = doc.meta.bibliography
  files = pandoc.utils.type(files) == "List" and files or pandoc.List({ files })
  local names = files:map(function(file) return (pandoc.utils.stringify(file):gsub("%.bib$", "")) end)
  doc.blocks[at] = pandoc.RawBlock("latex", "\\bibliography{" .. table.concat(names, ",") .. "}")
  local heading = doc.blocks[at - 1]
  if heading and heading.t == "Header" then
    doc.blocks[at - 1] = pandoc.RawBlock("latex", "\\phantomsection\\label{" .. heading.identifier .. "}")
  end
  doc.meta.bibliography = nil
  return doc
end
