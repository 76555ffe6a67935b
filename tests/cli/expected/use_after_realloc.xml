<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>use_after_realloc</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 1</what>
    <stack>
      <frame><obj>use_after_realloc</obj><fn>main</fn><file>use_after_realloc.c</file><line>12</line></frame>
    </stack>
    <auxwhat>Address 0x? is 20 bytes inside a block of size 40 free'd</auxwhat>
    <stack>
      <frame><obj>use_after_realloc</obj><fn>main</fn><file>use_after_realloc.c</file><line>11</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>use_after_realloc</obj><fn>main</fn><file>use_after_realloc.c</file><line>10</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 1</what>
    <stack>
      <frame><obj>use_after_realloc</obj><fn>main</fn><file>use_after_realloc.c</file><line>16</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 100 alloc'd</auxwhat>
    <stack>
      <frame><obj>use_after_realloc</obj><fn>main</fn><file>use_after_realloc.c</file><line>14</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
