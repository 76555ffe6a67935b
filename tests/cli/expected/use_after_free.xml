<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>use_after_free</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 8</what>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>12</line></frame>
    </stack>
    <auxwhat>Address 0x? is 24 bytes inside a block of size 64 free'd</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>11</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>10</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>13</line></frame>
    </stack>
    <auxwhat>Address 0x? is 32 bytes inside a block of size 64 free'd</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>11</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>10</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 8</what>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>17</line></frame>
    </stack>
    <auxwhat>Address 0x? is 40 bytes inside a block of size 64 free'd</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>11</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>use_after_free</obj><fn>main</fn><file>use_after_free.c</file><line>10</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
