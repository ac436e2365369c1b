# What the docs say of the tree and of the command. Their C snippets are run by tests/embedding/.
weft_add_test(docs_links python3 ${CMAKE_CURRENT_SOURCE_DIR}/links.py ${PROJECT_SOURCE_DIR})
weft_add_test(docs_walkthrough python3 ${CMAKE_CURRENT_SOURCE_DIR}/walkthrough.py
              ${PROJECT_SOURCE_DIR}/docs/walkthrough.md $<TARGET_FILE:weft>)
