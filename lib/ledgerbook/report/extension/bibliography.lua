-- A script for `pandoc lua`. It reads the bibliography at `path`, in any format that Pandoc knows.

local question = pandoc.json.decode(io.read("a"), false)
local everything = pandoc.read("@*").blocks[1].content
local citing = pandoc.Pandoc({}, { bibliography = question.path, nocite = everything })
local is_read, references = pcall(pandoc.utils.references, citing)

local answer = { keys = pandoc.List() }
if not is_read then
  answer.error = tostring(references)
elseif question.as_bibtex then
  answer.bibtex = pandoc.write(pandoc.Pandoc({}, { references = references }), "bibtex")
else
  for _, reference in ipairs(references) do
    answer.keys:insert(reference.id)
  end
end
print(pandoc.json.encode(answer))
