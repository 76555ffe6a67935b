// Input for the compiler's front end: a large program with a flat profile.
#include <map>
#include <regex>

bool matches(const std::string &text)
{
    return std::regex_match(text, std::regex("a+b"));
}
