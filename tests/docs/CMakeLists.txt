# What the docs say of the tree and of the command. Their C snippets are run by tests/embedding/.
weft_add_test(docs_links python3 ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR})
