# Private to our own targets, so that a consumer's build never sees these flags.
function(headrace_warnings target)
    target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Wshadow)
    if(HEADRACE_WERROR)
        target_compile_options(${target} PRIVATE -Werror)
    endif()
endfunction()
