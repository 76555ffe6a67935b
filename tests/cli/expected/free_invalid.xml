<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>free_invalid</exe>
    </argv>
  </args>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidFree</kind>
    <what>Invalid free() / delete / delete[] / realloc()</what>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>20</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
    <auxwhat>Address 0x? is 16 bytes inside a block of size 64 alloc'd</auxwhat>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>14</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>free_invalid</exe>
    </argv>
  </args>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidFree</kind>
    <what>Invalid free() / delete / delete[] / realloc()</what>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>23</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
    <auxwhat>Address 0x? is on thread 1's stack</auxwhat>
    <auxwhat>in frame #1, created by misuse (free_invalid.c:12)</auxwhat>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>free_invalid</exe>
    </argv>
  </args>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidFree</kind>
    <what>Invalid free() / delete / delete[] / realloc()</what>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>26</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
    <auxwhat>Address 0x? is 16 bytes inside data symbol "global"</auxwhat>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>free_invalid</exe>
    </argv>
  </args>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidFree</kind>
    <what>Invalid free() / delete / delete[] / realloc()</what>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>29</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 64 free'd</auxwhat>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>17</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>free_invalid</obj><fn>misuse</fn><file>free_invalid.c</file><line>14</line></frame>
      <frame><obj>free_invalid</obj><fn>main</fn><file>free_invalid.c</file><line>36</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>free_invalid</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts />
  <suppcounts />
</valgrindoutput>
